//! Eight successes in ten trials, under a conjugate prior and under a prior whose posterior has no
//! closed form.

use priory::prelude::*;

fn main() -> priory::Result<()> {
    let n = 10;
    let k = 8;
    let conjugate = model! { p ~ Beta(5, 2); k ~ Binomial(n, p) observed }?;
    let truncated = model! { p ~ TruncatedNormal(0.8, 0.2, 0, 1); k ~ Binomial(n, p) observed }?;

    println!("Beta(5, 2) prior. Exactly Beta(13, 4): mean 0.764706, sd 0.099981.");
    println!("{}\n", conjugate.sampler().seed(1).run()?.summary());
    println!("TruncatedNormal(0.8, 0.2, 0, 1) prior. By quadrature: mean 0.770503, sd 0.099992.");
    println!("{}", truncated.sampler().seed(1).run()?.summary());
    Ok(())
}
