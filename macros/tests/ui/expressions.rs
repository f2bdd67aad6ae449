use priory::model;

fn main() {
    let _ = model! { a ~ Normal(x ^ 2, 1) };
    let _ = model! { a ~ Normal(x ** 2, 1) };
    let _ = model! { a ~ Normal(if x > 0 { 1 } else { 2 }, 1) };
    let _ = model! { a ~ Normal(match x { _ => 1 }, 1) };
    let _ = model! { a ~ Normal(x > 0 && x < 1, 1) };
    let _ = model! { a ~ Normal(x > 0 || x < 1, 1) };
    let _ = model! { a ~ Normal(x % 2, 1) };
    let _ = model! { a ~ Normal(x << 2, 1) };
    let _ = model! { a ~ Normal(0..3, 1) };
    let _ = model! { a ~ Normal(loop {}, 1) };
    let _ = model! { a ~ Normal(9007199254740993, 1) };
    let _ = model! { a ~ Normal(1e999, 1) };
    let _ = model! { a ~ Poisson(1); b := a as f64 };
    let _ = model! { a ~ Poisson(1); b := *a };
    let _ = model! { a ~ Poisson(1); b := (a = 1) };
    let _ = model! { let [a, b] = x };
    let _ = model! { let s = scan(0, x, |a, b| { a + b; }) };
}
