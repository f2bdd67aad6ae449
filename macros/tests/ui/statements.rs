use priory::model;

fn main() {
    let _ = model! { a ~ Normal(0, 1) b ~ Normal(0, 1) };
    let _ = model! { a ~ Normal(0, 1), b ~ Normal(0, 1) };
    let _ = model! { a := 1 b := 2 };
    let _ = model! { y ~ Normal(0, 1) observe };
    let _ = model! { a = 2 * x };
    let _ = model! { a Normal(0, 1) };
    let _ = model! { 3 ~ Normal(0, 1) };
    let _ = model! { a ~ };
    let _ = model! { a[3] := x };
    let _ = model! { for i in 0..3 { a ~ Normal(0, 1) } };
    let _ = model! { y ~ Normal(0, 1) observed = data };
    let _ = model! { y ~ Normal(0, 1) observed(a, b) };
    let _ = model! { part a = 3 };
}
