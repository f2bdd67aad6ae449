//! Selecting the stored variables, thinning and streaming.

use std::io;

use priory::ErrorKind;
use priory::prelude::*;

use crate::support::*;

fn thin_draws(step: usize, draws: &priory::trace::Draws) -> Vec<f64> {
    draws
        .chains()
        .into_iter()
        .flat_map(|chain| chain.iter().copied().skip(step - 1).step_by(step))
        .collect()
}

/// Returns a sampler in which a few percent of the trajectories diverge.
fn diverging_sampler() -> Sampler {
    let model =
        model! { x ~ Normal(0, 1); potential wall = select(greater(x, 1.5), -1e6, 0) }.unwrap();
    model
        .sampler()
        .kernel(Nuts::default().target_acceptance(0.6).max_depth(3))
        .chains(2)
        .seed(1)
}

#[test]
fn only_selected_variables_are_stored() {
    let sampler = hierarchical_model()
        .sampler()
        .seed(1)
        .draws(300)
        .keep_warmup(true);
    let all = sampler.run().unwrap();
    let selected = sampler.clone().store(["gap", "theta[3]"]).run().unwrap();
    assert_eq!(selected.names(), ["gap", "theta[3]"]);
    for name in selected.names() {
        assert_eq!(selected.draws(&name).unwrap(), all.draws(&name).unwrap());
        assert_eq!(
            selected.warmup_draws(&name).unwrap(),
            all.warmup_draws(&name).unwrap()
        );
    }
    assert_eq!(
        sampler
            .clone()
            .store(["gapp"])
            .run()
            .unwrap_err()
            .variable(),
        Some("gapp")
    );
    assert_eq!(
        sampler.store([""; 0]).run().unwrap_err().kind(),
        ErrorKind::Settings
    );
}

#[test]
fn unmixed_variable_warns_when_not_stored() {
    let model = model! { good ~ Normal(0, 1); slow ~ Normal(0, 1) }.unwrap();
    let sampler = model
        .sampler()
        .block(["slow"], Metropolis::with_sd(1e-3))
        .store(["good"])
        .seed(1);
    let trace = sampler.run().unwrap();
    assert!(trace.summary().row("good").unwrap().r_hat < 1.01);
    assert!(
        trace
            .warnings()
            .iter()
            .any(|warning| warning.message().contains("not stored")),
        "{}",
        trace.summary()
    );
}

#[test]
fn thinning_keeps_every_nth_draw() {
    for sampler in all_samplers() {
        let all = sampler.clone().draws(1400).run().unwrap();
        let thinned = sampler.draws(200).thin(7).run().unwrap();
        let name = &all.names()[0];
        assert_eq!(
            thinned.draws(name).unwrap().as_slice(),
            thin_draws(7, &all.draws(name).unwrap())
        );
        assert_eq!(
            thinned.log_densities().unwrap().as_slice(),
            thin_draws(7, &all.log_densities().unwrap())
        );
    }
}

#[test]
fn thinning_and_streaming_preserve_divergences() {
    let all = diverging_sampler().draws(4096).run().unwrap();
    let flags = all.statistic("diverging").unwrap();
    let expected = flags
        .as_slice()
        .chunks(4)
        .filter(|window| window.contains(&1.0))
        .count();
    assert!(
        expected
            > thin_draws(4, &flags)
                .iter()
                .filter(|&&flag| flag > 0.0)
                .count()
    );
    assert_eq!(
        diverging_sampler()
            .draws(1024)
            .thin(4)
            .run()
            .unwrap()
            .divergences(),
        expected
    );
    assert_eq!(
        diverging_sampler()
            .draws(4096)
            .stream(|_| Ok(()))
            .unwrap()
            .divergences(),
        expected
    );
}

#[test]
fn sink_receives_every_draw_in_order_and_trace_is_thinned() {
    let sampler = normal_model(&Y)
        .sampler()
        .chain_numbers(2..5)
        .seed(1)
        .draws(5003);
    let mut mu = vec![Vec::new(); 3];
    let mut lp = vec![Vec::new(); 3];
    let mut order = Vec::new();
    let thinned = sampler.stream(|draw| {
        assert_eq!((&*draw.names[0], &*draw.statistic_names[0]), ("mu", "lp"));
        mu[draw.chain - 2].push(draw.values[0]);
        lp[draw.chain - 2].push(draw.statistics[0]);
        order.push((draw.draw, draw.chain));
        Ok(())
    });
    let thinned = thinned.unwrap();
    let all = sampler.run().unwrap();
    assert!(order.is_sorted());
    assert_eq!(mu, all.draws("mu").unwrap().chains());
    assert_eq!(lp, all.log_densities().unwrap().chains());
    assert_eq!(
        thinned.draws("mu").unwrap().as_slice(),
        thin_draws(4, &all.draws("mu").unwrap())
    );
    assert!(
        !thinned.info().partial
            && thinned
                .summary()
                .to_string()
                .contains("one draw in 4 of the 5003")
    );
}

#[test]
fn streamed_csv_has_same_lines_as_written_csv() {
    let school = Groups::new(["a,b", "c\"d"]);
    let sampler = model! { x[school] ~ Normal(0, 1) }
        .unwrap()
        .sampler()
        .seed(1)
        .draws(50);
    let mut streamed = Vec::new();
    let mut written = Vec::new();
    assert_same_draws(
        &sampler.stream_csv(&mut streamed).unwrap(),
        &sampler.run().unwrap(),
    );
    sampler.run().unwrap().write_csv(&mut written).unwrap();
    let [streamed, written] = [streamed, written].map(|bytes| {
        let mut lines: Vec<String> = String::from_utf8(bytes)
            .unwrap()
            .lines()
            .map(String::from)
            .collect();
        lines[1..].sort();
        lines
    });
    assert_eq!(streamed, written);
}

#[test]
fn sink_error_stops_the_run() {
    let sampler = normal_model(&Y).sampler().draws(usize::MAX);
    let error = sampler.stream(|draw| {
        if draw.draw < 300 {
            Ok(())
        } else {
            Err(io::ErrorKind::StorageFull.into())
        }
    });
    let error = error.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Io && error.message().contains("no storage space"),
        "{error}"
    );
    assert_eq!(error.partial_trace().unwrap().shape(), (4, 300));
    assert_eq!(
        sampler.stream_csv(&mut [0; 5000][..]).unwrap_err().kind(),
        ErrorKind::Io
    );
    assert_eq!(
        sampler
            .until(Target::ess(9))
            .stream(|_| Ok(()))
            .unwrap_err()
            .kind(),
        ErrorKind::Settings
    );
}
