use priory::prelude::*;
use priory::{ErrorKind, Result};

/// Under a uniform prior, the mode is the observed proportions.
#[track_caller]
fn assert_proportions(weights: &[f64], counts: &[i32]) {
    let total: i32 = counts.iter().sum();
    assert_eq!(weights.len(), counts.len());
    for (weight, &count) in weights.iter().zip(counts) {
        let expected = f64::from(count) / f64::from(total);
        assert!(
            (weight - expected).abs() < 1e-6,
            "{weights:?} for {counts:?}"
        );
    }
}

#[test]
fn multinomial_with_empty_categories_has_its_mode_on_a_face() -> Result<()> {
    for counts in [
        [3, 5, 2, 0],
        [0, 5, 2, 3],
        [5, 0, 0, 5],
        [0, 0, 10, 0],
        [1, 2, 3, 4],
    ] {
        let model = model! { p[4] ~ Dirichlet(1); counts ~ Multinomial(10, p) observed }?;
        for seed in 0..5 {
            let map = model.optimiser().seed(seed).run()?;
            assert_proportions(map.values("p")?, &counts);
            assert!(map.warnings().is_empty(), "{map}");
            assert!((map.log_density() - model.logp(map.point())?).abs() < 1e-9);
        }
    }
    Ok(())
}

#[test]
fn each_row_of_a_simplex_has_its_own_face() -> Result<()> {
    let counts = [[0, 4, 6], [7, 3, 0]];
    let model = model! {
        shift ~ Normal(2, 1);
        p[2, 3] ~ Dirichlet(1);
        counts ~ Multinomial(10, p) observed
    }?;
    let map = model.find_map()?;
    for (weights, counts) in map.values("p")?.chunks(3).zip(&counts) {
        assert_proportions(weights, counts);
    }
    assert!((map.value("shift")? - 2.0).abs() < 1e-6);
    Ok(())
}

#[test]
fn simplex_density_without_a_unique_maximum_is_an_error() -> Result<()> {
    let counts = [3, 5, 2, 0];
    let unbounded = model! { p[4] ~ Dirichlet(0.5); counts ~ Multinomial(10, p) observed }?;
    let flat = model! { p[4] ~ Dirichlet(1) }?;
    for (model, expected) in [(unbounded, "without limit"), (flat, "no unique maximum")] {
        let error = model.find_map().unwrap_err();
        assert_eq!(
            (error.kind(), error.variable()),
            (ErrorKind::Convergence, Some("p"))
        );
        assert!(error.message().contains(expected), "{error}");
    }
    Ok(())
}

#[test]
fn shallow_mode_near_a_bound_is_not_reported_as_unbounded() -> Result<()> {
    // The mode is at half of each positive observation. At 0.2, it exceeds the log density at the
    // bound by only 0.01.
    for y in [[0.2, 2.0], [0.2, -1.0], [0.02, 0.3]] {
        let map = model! { s[2] ~ HalfNormal(1); y ~ Normal(s, 1) observed }?.find_map()?;
        for (actual, y) in map.values("s")?.iter().zip(y) {
            assert!((actual - f64::max(0.5 * y, 0.0)).abs() < 1e-6, "{map}");
        }
        assert!(map.warnings().is_empty(), "{map}");
    }
    Ok(())
}
