use std::sync::{Arc, Mutex};

use priory::infer::ChainProgress;
use priory::{ErrorKind, Result};

use crate::{ABC_ALGORITHMS, build_black_box_model, build_simulator_model};

/// The reports that a callback has received.
#[derive(Clone, Default)]
struct ReportLog(Arc<Mutex<Vec<ChainProgress>>>);

impl ReportLog {
    fn build_callback(&self) -> impl Fn(ChainProgress) + Send + Sync + 'static + use<> {
        let log = self.clone();
        move |report| log.0.lock().unwrap().push(report)
    }

    /// The distinct counts of one chain in one phase. They must increase, and have `total`.
    fn collect_counts(&self, chain: usize, warming_up: bool, total: Option<usize>) -> Vec<usize> {
        let mut counts = Vec::new();
        for report in self.0.lock().unwrap().iter() {
            if report.chain == chain && report.warming_up == warming_up {
                assert_eq!(report.total, total);
                counts.push(report.done);
            }
        }
        assert!(counts.is_sorted(), "{counts:?}");
        counts.dedup();
        counts
    }
}

#[test]
fn smc_reports_the_evaluations_of_each_population_after_each_stage() -> Result<()> {
    let log = ReportLog::default();
    let smc = build_black_box_model(|| {})?.smc().chains(2).particles(100);
    let trace = smc.seed(1).on_progress(log.build_callback()).run()?;
    let [first, second] = [0, 1].map(|chain| log.collect_counts(chain, false, None));
    let statistics = &trace.info().figures;
    assert!((first.len() + second.len()) as f64 >= 2.0 * statistics["stages"]);
    assert_eq!(
        (first.last().unwrap() + second.last().unwrap()) as f64,
        statistics["evaluations"]
    );
    Ok(())
}

#[test]
fn abc_reports_its_simulations_after_each_generation() -> Result<()> {
    for select_algorithm in ABC_ALGORITHMS {
        let log = ReportLog::default();
        let abc = select_algorithm(build_simulator_model(|| {})?.abc().draws(50));
        let trace = abc.seed(1).on_progress(log.build_callback()).run()?;
        let counts = log.collect_counts(0, false, None);
        let statistics = &trace.info().figures;
        assert!(counts.len() as f64 >= statistics.get("generations").copied().unwrap_or(1.0));
        assert_eq!(*counts.last().unwrap() as f64, statistics["simulations"]);
    }
    Ok(())
}

#[test]
fn map_reports_each_completed_search() -> Result<()> {
    let log = ReportLog::default();
    let optimiser = build_black_box_model(|| {})?.optimiser().starts(3);
    optimiser
        .threads(1)
        .on_progress(log.build_callback())
        .run()?;
    assert_eq!(log.collect_counts(0, false, Some(3)), [1, 2, 3]);
    Ok(())
}

#[test]
fn laplace_reports_searches_and_then_draws() -> Result<()> {
    let log = ReportLog::default();
    let laplace = build_black_box_model(|| {})?.laplace().draws(600);
    laplace.seed(1).on_progress(log.build_callback()).run()?;
    assert_eq!(log.collect_counts(0, true, Some(8)).last(), Some(&8));
    assert_eq!(log.collect_counts(0, false, Some(600)).last(), Some(&600));
    Ok(())
}

#[test]
fn panic_in_a_progress_callback_is_an_error() -> Result<()> {
    let callback = |_| panic!("the callback failed");
    let model = build_black_box_model(|| {})?;
    let errors = [
        model.smc().particles(50).on_progress(callback).run().err(),
        model.optimiser().on_progress(callback).run().err(),
        model.laplace().on_progress(callback).run().err(),
        build_simulator_model(|| {})?
            .abc()
            .on_progress(callback)
            .run()
            .err(),
    ];
    for error in errors.map(Option::unwrap) {
        assert_eq!(error.kind(), ErrorKind::Panic, "{error}");
        assert!(error.message().contains("the callback failed"), "{error}");
    }
    Ok(())
}
