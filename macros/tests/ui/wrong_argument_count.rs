use priory::prelude::*;

fn main() {
    let _ = model! { a ~ Normal(0) };
}
