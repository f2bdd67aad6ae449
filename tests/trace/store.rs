//! Saving traces to Zarr stores, and loading them.

use std::fs;
use std::path::{Path, PathBuf};

use priory::dist::Normal;
use priory::expr::{Labels, Shape};
use priory::trace::{Group, Variable, VariableKind};
use priory::{ErrorKind, Trace};

use crate::common::assert_close_labeled;
use crate::{SPECIAL_LABELS, map_draws, normal_draws, scalar_trace};

fn edge_case_trace() -> Trace {
    let mut imputed = Variable::new("y", Shape::new(&[4]), VariableKind::Imputed);
    imputed.positions = Some(vec![1, 3]);
    imputed.bounds = (0.0, f64::INFINITY);
    let mut builder = Trace::builder()
        .labelled(
            "node",
            &Labels::new(SPECIAL_LABELS),
            &normal_draws(1, 2, 8 * 6),
        )
        .scalar(
            "count",
            &map_draws(&normal_draws(2, 2, 6), |_, x| (3.0 * x).round() + 0.0),
        )
        .array("empty", &[0], &normal_draws(3, 2, 0))
        .variable(Group::Posterior, imputed, &normal_draws(4, 2, 2 * 6))
        .variable(
            Group::Prior,
            Variable::new("y", Shape::new(&[2, 2]), VariableKind::Predicted),
            &normal_draws(5, 1, 4 * 3),
        )
        .variable(
            Group::Prior,
            Variable::new("m", Shape::default(), VariableKind::Latent),
            &normal_draws(6, 1, 3),
        )
        .statistic("diverging", &[[0.0; 6]; 2])
        .observed("y", &[1.5, f64::NAN, 2.5, f64::NAN]);
    for name in SPECIAL_LABELS.into_iter().chain([
        "chain",
        "K",
        "k",
        "..",
        "__x",
        "zarr.json",
        "node_dim_0",
    ]) {
        builder = builder.scalar(name, &normal_draws(7, 2, 6));
    }
    builder.build().unwrap().renumbered(4)
}

fn list_files(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    entries
        .flat_map(|entry| {
            if entry.is_dir() {
                list_files(&entry)
            } else {
                vec![entry]
            }
        })
        .collect()
}

#[test]
fn save_and_load_round_trip() {
    let directory = tempfile::tempdir().unwrap();
    let trace = edge_case_trace()
        .select(edge_case_trace().names().into_iter().skip(1))
        .unwrap();
    for trace in [edge_case_trace(), trace, scalar_trace(&vec![vec![]])] {
        trace.save(directory.path().join("fit.zarr")).unwrap();
        let loaded = Trace::load(directory.path().join("fit.zarr")).unwrap();
        for group in [Group::Posterior, Group::SampleStats, Group::Prior] {
            assert_eq!(loaded.group(group).ok(), trace.group(group).ok());
        }
        assert_eq!(
            format!("{:?}", loaded.observed()),
            format!("{:?}", trace.observed())
        );
        assert_eq!(
            (loaded.info(), loaded.warnings()),
            (trace.info(), trace.warnings())
        );
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}

#[test]
fn save_overwrites_only_a_trace_store() {
    let directory = tempfile::tempdir().unwrap();
    let trace = scalar_trace(&normal_draws(8, 2, 6));
    let [file, store] = ["thesis.txt", "fit.zarr"].map(|name| directory.path().join(name));
    fs::write(&file, "work").unwrap();
    trace.save(&store).unwrap();
    fs::write(store.join("posterior/notes.txt"), "work").unwrap();
    let before = list_files(directory.path());
    for path in [
        &file,
        directory.path(),
        &store,
        &directory.path().join("no/such/directory"),
    ] {
        assert_eq!(trace.save(path).unwrap_err().kind(), ErrorKind::Io);
    }
    assert_eq!(
        (
            list_files(directory.path()),
            fs::read_to_string(&file).unwrap()
        ),
        (before, "work".into())
    );
}

#[test]
fn corrupted_store_is_an_error() {
    let directory = tempfile::tempdir().unwrap();
    let store = directory.path().join("fit.zarr");
    Trace::builder()
        .scalar("x", &normal_draws(9, 2, 6))
        .statistic("diverging", &[[0.0; 6]; 2])
        .build()
        .unwrap()
        .save(&store)
        .unwrap();
    let assert_load_fails = |label: &str| {
        assert_eq!(
            Trace::load(&store).expect_err(label).kind(),
            ErrorKind::Format
        )
    };
    let arrays = [
        list_files(&store.join("posterior/x")),
        list_files(&store.join("sample_stats/diverging")),
    ]
    .concat();
    for file in arrays.iter().chain([&store.join("priory.json")]) {
        let original = fs::read(file).unwrap();
        for corrupted in [
            &original[..original.len() / 2],
            &[],
            &[&[!original[0]], &original[1..]].concat(),
        ] {
            fs::write(file, corrupted).unwrap();
            assert_load_fails(&format!(
                "{} with {} bytes",
                file.display(),
                corrupted.len()
            ));
        }
        if arrays.contains(file) {
            fs::remove_file(file).unwrap();
            assert_load_fails(&format!("without {}", file.display()));
        }
        fs::write(file, original).unwrap();
    }
    assert!(Trace::load(&store).is_ok());
    fs::write(store.join("priory.json"), r#"{"format": 2}"#).unwrap();
    assert!(
        Trace::load(&store)
            .unwrap_err()
            .message()
            .contains("format 2")
    );
    assert!(
        Trace::load(directory.path())
            .unwrap_err()
            .message()
            .contains("not a Zarr directory")
    );
    assert_eq!(
        Trace::load(directory.path().join("absent"))
            .unwrap_err()
            .kind(),
        ErrorKind::Io
    );
}

/// The fixture pins format 1, so it must never be regenerated. It was written by `cargo run
/// --example arviz --features zarr -- save DIRECTORY 100`.
#[test]
fn format_1_fixture_loads() {
    let trace = Trace::load(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/trace/fixtures/format-1.zarr"
    ))
    .unwrap();
    assert_eq!(
        trace.names(),
        ["sigma", "level[B/2]", "level[x, \"y\"]", "level[Ås]"]
    );
    assert_eq!(
        (
            trace.shape(),
            trace.info().seed,
            trace.variables()[0].bounds
        ),
        ((2, 100), Some(1), (0.0, f64::INFINITY))
    );
    assert_eq!(trace.observed()[0].values[..2], [1.2, 0.7]);
    assert_eq!(trace.group(Group::Prior).unwrap().shape(), (1, 100));
    // The expected values are from ArviZ, on the same store.
    assert_close_labeled(
        trace.summary().row("level[Ås]").unwrap().ess_bulk,
        178.63796298731737,
        1e-8,
        "ESS",
    );
    assert_close_labeled(trace.loo().unwrap().elpd, -9.928240441924288, 1e-8, "LOO");
}

#[test]
fn loaded_trace_supports_prediction_and_concat() {
    let directory = tempfile::tempdir().unwrap();
    let y = [Some(1.5), None, Some(2.5)];
    let fit = |scale: f64, seed| {
        let model = priory::model! { m ~ Normal(0, scale); y ~ Normal(m, 1) observed }.unwrap();
        (
            model
                .sampler()
                .draws(50)
                .keep_warmup(true)
                .seed(seed)
                .run()
                .unwrap(),
            model,
        )
    };
    let (trace, model) = fit(10.0, u64::MAX);
    trace.save(directory.path()).unwrap();
    let loaded = Trace::load(directory.path()).unwrap();
    assert_eq!(
        (loaded.info(), loaded.warnings()),
        (trace.info(), trace.warnings())
    );
    assert_eq!(
        loaded.warmup_draws("y[1]").unwrap(),
        trace.warmup_draws("y[1]").unwrap()
    );
    let predict_from = |trace| model.posterior_predictive(trace).seed(1).run().unwrap();
    assert_eq!(predict_from(&loaded).table(), predict_from(&trace).table());
    assert_eq!(
        Trace::concat([&loaded, &fit(10.0, 2).0.renumbered(4)])
            .unwrap()
            .shape(),
        (8, 50)
    );
    assert!(
        Trace::concat([&loaded, &fit(9.0, 2).0.renumbered(4)])
            .unwrap_err()
            .message()
            .contains("another model")
    );
}
