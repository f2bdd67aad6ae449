//! Reading, slicing and concatenating traces.

use priory::{ErrorKind, Trace};

use crate::{normal_draws, scalar_trace};

/// Builds a trace in which each value encodes its indices: 1023 is chain 1, draw 2, element 3.
fn indexed_trace() -> Trace {
    let values = |size: usize| -> Vec<Vec<f64>> {
        (0..3)
            .map(|chain| {
                (0..10 * size)
                    .map(|index| (1000 * chain + 10 * (index / size) + index % size) as f64)
                    .collect()
            })
            .collect()
    };
    let builder = Trace::builder()
        .scalar("mu", &values(1))
        .array("w", &[2, 3], &values(6));
    builder
        .statistic("lp", &values(1))
        .statistic("acceptance_rate", &[[0.25; 10], [0.5; 10], [1.0; 10]])
        .build()
        .unwrap()
}

#[test]
fn draws_are_looked_up_by_name() {
    let trace = indexed_trace();
    assert_eq!(trace.names()[..3], ["mu", "w[0, 0]", "w[0, 1]"]);
    assert_eq!(trace.draws("w[1, 0]").unwrap()[(1, 2)], 1023.0);
    assert_eq!(
        trace.draws("w[1,0]").unwrap(),
        trace.elements("w").unwrap()[3]
    );
    assert_eq!(trace.acceptance_rates().unwrap(), [0.25, 0.5, 1.0]);
    assert!(
        trace
            .draws("sigma")
            .unwrap_err()
            .to_string()
            .contains("`mu` and `w`")
    );
    assert!(
        trace
            .draws("w[2, 0]")
            .unwrap_err()
            .to_string()
            .contains("`w[1, 2]`")
    );
    assert_eq!(trace.draws("w").unwrap_err().kind(), ErrorKind::Shape);
}

#[test]
fn slicing_keeps_draws_and_statistics_aligned() {
    let subset = indexed_trace()
        .select_chains([2, 0])
        .unwrap()
        .select_draws(3..)
        .unwrap()
        .thin(3)
        .unwrap();
    let subset = subset.select(["w[1, 1]", "mu"]).unwrap();
    assert_eq!(
        (subset.names(), subset.table().chain_numbers()),
        (vec!["w[1, 1]".into(), "mu".into()], &[2, 0][..])
    );
    assert_eq!(
        subset.draws("w[1, 1]").unwrap().as_slice(),
        [2034.0, 2064.0, 2094.0, 34.0, 64.0, 94.0]
    );
    assert_eq!(subset.log_densities().unwrap(), subset.draws("mu").unwrap());
    let full_trace = indexed_trace();
    for result in [
        full_trace.select_chains([3]),
        full_trace.select_chains([1, 1]),
        full_trace.select_draws(5..11),
        full_trace.thin(0),
    ] {
        assert!(result.is_err());
    }
}

#[test]
fn derived_quantities_are_computed_per_draw() {
    let trace = indexed_trace()
        .derive("gap", ["w[1, 2]", "mu"], |[w, mu]| w - mu)
        .unwrap();
    let trace = trace.reduce("total", "w", |w| w.iter().sum()).unwrap();
    assert_eq!(trace.draws("gap").unwrap().as_slice(), [5.0; 30]);
    assert_eq!(trace.draws("total").unwrap()[(1, 2)], 6.0 * 1020.0 + 15.0);
    assert_eq!(trace.probability(["mu"], |[mu]| mu >= 1050.0).unwrap(), 0.5);
    assert_eq!(trace.draws("mu").unwrap().quantile(0.5).unwrap(), 1045.0);
    assert_eq!(
        trace.derive("mu", [], |[]| 0.0).unwrap_err().kind(),
        ErrorKind::Name
    );
}

#[test]
fn concat_inverts_chain_selection() {
    let full_trace = indexed_trace();
    let joined = Trace::concat([
        &full_trace.select_chains([0]).unwrap(),
        &full_trace.select_chains([1, 2]).unwrap(),
    ])
    .unwrap();
    assert_eq!(joined.table(), full_trace.table());
    assert_eq!(
        joined.log_densities().unwrap(),
        full_trace.log_densities().unwrap()
    );
}

#[test]
fn concat_rejects_incompatible_traces() {
    let first = scalar_trace(&normal_draws(1, 2, 50));
    let second = scalar_trace(&normal_draws(2, 2, 50));
    assert_eq!(
        Trace::concat([&first, &second.renumbered(2)])
            .unwrap()
            .shape(),
        (4, 50)
    );
    let other_data = Trace::builder()
        .scalar("x", &normal_draws(2, 2, 50))
        .observed("y", &[1.0])
        .build()
        .unwrap();
    let other_names = Trace::builder()
        .scalar("z", &normal_draws(2, 2, 50))
        .build()
        .unwrap();
    for (other, fragment) in [
        (second, "chain 0 comes twice"),
        (first.renumbered(2), "repeats the draws of chain 0"),
        (
            scalar_trace(&normal_draws(2, 2, 60)).renumbered(2),
            "lengths differ",
        ),
        (other_data.renumbered(2), "other data"),
        (other_names.renumbered(2), "variables"),
    ] {
        let error = Trace::concat([&first, &other]).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Mismatch && error.message().contains(fragment),
            "{error}"
        );
    }
}

#[test]
fn trace_builder_rejects_inconsistent_shapes() {
    let base_builder = || Trace::builder().scalar("a", &normal_draws(3, 2, 10));
    for (builder, name) in [
        (base_builder().scalar("a", &normal_draws(4, 2, 10)), "a"),
        (base_builder().scalar("b", &normal_draws(4, 3, 10)), "b"),
        (
            base_builder().array("c", &[3], &normal_draws(4, 2, 10)),
            "c",
        ),
        (base_builder().scalar("d", &[vec![1.0; 10], vec![1.0]]), "d"),
    ] {
        assert_eq!(builder.build().unwrap_err().variable(), Some(name));
    }
    assert!(
        base_builder()
            .statistic("lp", &normal_draws(4, 2, 9))
            .build()
            .is_err()
    );
    assert!(Trace::builder().build().is_err());
}
