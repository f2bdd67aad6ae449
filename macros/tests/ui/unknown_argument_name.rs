use priory::prelude::*;

fn main() {
    let _ = model! { a ~ Normal(mu = 0, sd = 1) };
}
