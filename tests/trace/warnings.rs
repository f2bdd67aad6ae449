//! Each sampling pathology gives its warning, and well-mixed draws give none.

use priory::Trace;
use priory::trace::WarningKind::*;

use crate::common::warning_kinds;
use crate::{Chains, map_draws, normal_draws, scalar_trace};

fn with_statistic(name: &str, values: &Chains) -> Trace {
    Trace::builder()
        .scalar("x", &normal_draws(1, 4, 1000))
        .statistic(name, values)
        .build()
        .unwrap()
}

#[test]
fn well_mixed_draws_and_constant_derived_quantities_do_not_warn() {
    let trace = with_statistic("energy", &normal_draws(2, 4, 1000));
    let trace = trace
        .derive("always", ["x"], |[x]| f64::from(x < 99.0))
        .unwrap()
        .derive("pi", [], |[]| 3.5)
        .unwrap();
    assert_eq!(
        warning_kinds(
            &trace
                .derive("rare", ["x"], |[x]| f64::from(x > 2.5))
                .unwrap()
        ),
        []
    );
}

#[test]
fn constant_entries_of_cholesky_factor_do_not_warn() {
    let factor = |chain: &Vec<f64>| {
        chain
            .iter()
            .flat_map(|x| [1.0, 0.0, x.tanh(), 1.0 / x.cosh()])
            .collect()
    };
    let factors: Chains = normal_draws(3, 4, 1000).iter().map(factor).collect();
    assert_eq!(
        warning_kinds(
            &Trace::builder()
                .array("l", &[2, 2], &factors)
                .build()
                .unwrap()
        ),
        []
    );
    assert_eq!(
        warning_kinds(&Trace::builder().array("b", &[4], &factors).build().unwrap()),
        [Stuck]
    );
}

#[test]
fn unmixed_warning_locates_each_mode() {
    let trace = scalar_trace(&map_draws(&normal_draws(4, 4, 1000), |chain, x| {
        0.01 * x + if chain == 2 { -5.0 } else { 5.0 }
    }));
    let warning = &trace.warnings()[0];
    assert_eq!(
        (warning.kind(), warning.variables()),
        (Unmixed, &["x".to_owned()][..])
    );
    assert!(
        warning
            .message()
            .contains("near -5.0 (chain 2) and 5.0 (chains 0, 1 and 3)"),
        "{warning}"
    );
    assert!(
        trace
            .summary()
            .to_string()
            .contains("Warning: The chains have not mixed")
    );
}

#[test]
fn stuck_warning_names_the_chain() {
    let trace = scalar_trace(&map_draws(&normal_draws(5, 4, 1000), |chain, x| {
        if chain == 1 { 0.1 } else { x }
    }));
    assert!(
        trace.warnings()[0]
            .message()
            .contains("`x` never moved in chain 1")
    );
}

#[test]
fn single_drifting_chain_warns() {
    let drifting = Vec::from_iter(
        normal_draws(6, 1, 1000)[0]
            .iter()
            .zip(0..)
            .map(|(x, index)| x + f64::from(index) / 300.0),
    );
    assert_eq!(
        warning_kinds(&scalar_trace(&vec![drifting])),
        [Unmixed, LowEss]
    );
}

#[test]
fn short_or_non_finite_traces_warn() {
    for length in [0, 1, 3] {
        assert_eq!(
            warning_kinds(&scalar_trace(&normal_draws(7, 4, length))),
            [LowEss]
        );
    }
    assert!(warning_kinds(&scalar_trace(&normal_draws(7, 4, 30))).contains(&LowEss));
    assert_eq!(
        warning_kinds(
            &scalar_trace(&normal_draws(7, 4, 1000))
                .derive("root", ["x"], |[x]| x.sqrt())
                .unwrap()
        ),
        [NotFinite]
    );
}

#[test]
fn divergence_warning_names_the_associated_variable() {
    let v = normal_draws(8, 4, 1000);
    let trace = Trace::builder()
        .array("x", &[9], &normal_draws(9, 4, 9000))
        .scalar("v", &v)
        .statistic("diverging", &map_draws(&v, |_, v| f64::from(v < -2.5)))
        .build()
        .unwrap();
    let [warning] = trace.warnings() else {
        panic!("{:?}", trace.warnings())
    };
    assert_eq!(
        (warning.kind(), warning.variables()),
        (Divergences, &["v".to_owned()][..])
    );
    assert!(
        warning
            .message()
            .starts_with(&format!("{} of 4000", trace.divergences()))
    );
    assert!(
        warning.message().contains("They lie where `v` is low")
            && warning.message().contains("non-centre")
    );

    let unassociated = with_statistic("diverging", &map_draws(&v, |_, v| f64::from(v < -2.0)));
    assert!(
        unassociated.warnings()[0]
            .message()
            .contains("No variable stands out")
    );
}

#[test]
fn max_tree_depth_and_low_bfmi_warn() {
    let steps = normal_draws(10, 4, 1000);
    assert_eq!(
        warning_kinds(&with_statistic(
            "reached_max_treedepth",
            &map_draws(&steps, |_, x| f64::from(x > 0.0))
        )),
        [TreeDepth]
    );
    let cumulative_sum = |chain: &Vec<f64>| {
        chain
            .iter()
            .scan(0.0, |sum, x| Some(std::mem::replace(sum, *sum + x)))
            .collect()
    };
    assert_eq!(
        warning_kinds(&with_statistic(
            "energy",
            &steps.iter().map(cumulative_sum).collect()
        )),
        [LowBfmi]
    );
}

#[test]
fn warnings_survive_selection_and_thinning() {
    let mixed = normal_draws(11, 4, 1000);
    let unmixed = map_draws(&normal_draws(12, 4, 1000), |chain, x| x + chain as f64);
    let mut diverging = vec![vec![0.0; 1000]; 4];
    diverging[0][1] = 1.0;
    let trace = Trace::builder()
        .scalar("good", &mixed)
        .scalar("bad", &unmixed)
        .statistic("diverging", &diverging)
        .build()
        .unwrap();
    assert_eq!(warning_kinds(&trace.select(["good"]).unwrap()).len(), 3);
    assert_eq!(warning_kinds(&trace.select(["bad"]).unwrap()).len(), 3);
    assert!(warning_kinds(&trace.thin(2).unwrap()).contains(&Divergences));
}
