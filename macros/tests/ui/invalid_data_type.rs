use priory::prelude::*;

fn main() {
    let y = ["a", "b"];
    let _ = model! { y ~ Normal(0, 1) observed };
}
