use priory::model;

fn main() {
    let _ = model! { a ~ Normal(0, 1); a ~ Normal(0, 2) };
    let _ = model! { a ~ Normal(0, 1); let (b, a) = f(1) };
    let _ = model! { a ~ Normal(b, 1); b ~ Normal(0, 1) };
    let _ = model! { a ~ Normal(a, 1) };
    let _ = model! { a[n] ~ Normal(0, 1); n ~ Poisson(3) };
    let _ = model! { let m = y; y ~ Normal(0, 1) observed(None) };
}
