use priory::model;

fn main() {
    let _ = model! { a ~ Normal(0, sigma = 1) };
    let _ = model! { a ~ Normal(0, 1, shape = 3) };
    let _ = model! { a ~ Normal(0, 1).truncated(lower = 0) };
    let _ = model! { a ~ Normal(mu = 0, mu = 1) };
    let _ = model! { a ~ Normal(x.mu = 0, sigma = 1) };
    let _ = model! { y ~ Normal(0, 1, observed = data) };
}
