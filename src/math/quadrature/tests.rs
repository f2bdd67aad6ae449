use super::*;

const INFINITY: f64 = f64::INFINITY;

fn map_nodes(ln_f: impl Fn(f64) -> f64) -> impl FnMut(&Nodes) -> Nodes {
    move |points| points.map(&ln_f)
}

#[track_caller]
fn assert_sum(actual: LogSum, expected: f64) {
    let error = actual.ln() - expected.ln();
    assert!(error.abs() < 1e-10, "relative error {error}");
    assert!(!actual.diverges);
}

#[test]
fn integral_finds_narrow_distant_mode() {
    let mut gaussian = map_nodes(|x| -((x - 1e3) / 0.1).powi(2));
    assert_sum(
        integrate(-INFINITY, INFINITY, &mut gaussian),
        0.1 * PI.sqrt(),
    );
}

#[test]
fn integral_includes_mass_below_smallest_float() {
    // Half of this integral lies below 1e-301.
    assert_sum(
        integrate(0.0, 1.0, &mut map_nodes(|x| -0.999 * x.ln())),
        1e3,
    );
}

#[test]
fn divergent_integral_is_flagged() {
    assert!(integrate(1.0, INFINITY, &mut map_nodes(|x| -x.ln())).diverges);
}

#[test]
fn series_matches_closed_forms() {
    assert_sum(
        sum_series(0.0, INFINITY, &mut map_nodes(|k| k * 0.5_f64.ln())),
        2.0,
    );
    assert_sum(
        sum_series(1.0, INFINITY, &mut map_nodes(|k| -2.0 * k.ln())),
        PI * PI / 6.0,
    );
}

#[test]
fn quantile_inverts_exponential_cdf() {
    for p in [0.01, 0.5, 0.99_f64] {
        let [low, high] =
            bracket_quantile(p, [0.0, INFINITY], false, &mut map_nodes(|x| -x)).unwrap();
        assert_eq!(low, high);
        assert!((low / -(-p).ln_1p() - 1.0).abs() < 1e-9);
    }
}
