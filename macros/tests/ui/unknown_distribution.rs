use priory::prelude::*;

fn main() {
    let _ = model! { a ~ Gaussian(0, 1) };
}
