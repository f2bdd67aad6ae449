//! Checkpointing a run, and resuming it.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use priory::ErrorKind;
use priory::prelude::*;
use tempfile::TempDir;

use crate::support::*;

fn create_checkpoint_path() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("run.checkpoint");
    (directory, path)
}

#[test]
fn resumed_run_matches_uninterrupted_run_for_every_kernel() {
    for (sampler, thin) in all_samplers().into_iter().zip([1, 3, 2, 1, 300, 1, 2]) {
        let (_directory, path) = create_checkpoint_path();
        let sampler = sampler.thin(thin);
        let lengths = if thin < 300 {
            [1, 128, 1024, 1100, 500]
        } else {
            [1, 2, 5, 9, 3]
        };
        let uninterrupted = sampler.clone().draws(lengths[3]).run().unwrap();
        for draws in lengths {
            let trace = sampler
                .clone()
                .draws(draws)
                .checkpoint(&path)
                .run()
                .unwrap();
            assert_same_draws(&trace, &uninterrupted.select_draws(..draws).unwrap());
        }
    }
}

#[test]
fn resuming_does_not_recompute_saved_draws() {
    let (_directory, path) = create_checkpoint_path();
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let density = CallbackDensity::new(1, move || _ = counter.fetch_add(1, SeqCst));
    let sampler = Sampler::for_density(density)
        .kernel(Metropolis::with_sd(2))
        .warmup(0)
        .chains(1)
        .draws(10_000);
    // No seed is set, so the run must take the seed from the checkpoint.
    let first = sampler.clone().checkpoint(&path).run().unwrap();
    calls.store(0, SeqCst);
    assert_same_draws(&sampler.checkpoint(&path).run().unwrap(), &first);
    assert!(calls.load(SeqCst) < 150, "{calls:?}");
}

#[test]
fn cancelled_streamed_extended_and_targeted_runs_resume() {
    let (_directory, path) = create_checkpoint_path();
    let cancel = Cancel::new();
    let baseline = normal_model(&Y).sampler().seed(1).draws(3000);
    let checkpointed = baseline.clone().checkpoint(&path);
    let token = cancel.clone();
    let cancelled = checkpointed
        .clone()
        .cancel_on(&cancel)
        .on_progress(move |progress| {
            if !progress.warming_up && progress.done > 600 {
                token.cancel();
            }
        });
    assert!(cancelled.stream(|_| Ok(())).unwrap().info().partial);
    let mut resumed = Vec::new();
    let mut uninterrupted = Vec::new();
    assert!(
        checkpointed
            .stream_csv(&mut resumed)
            .unwrap()
            .info()
            .notes
            .iter()
            .any(|note| note.starts_with("Resumed"))
    );
    baseline.stream_csv(&mut uninterrupted).unwrap();
    assert!(resumed == uninterrupted);

    let extended = checkpointed
        .clone()
        .draws(10)
        .run_open()
        .unwrap()
        .extend(3500)
        .unwrap()
        .into_trace();
    assert_same_draws(&extended, &baseline.clone().draws(3510).run().unwrap());
    let target = Target::ess(20_000);
    assert_same_draws(
        &checkpointed.until(target).run().unwrap(),
        &baseline.until(target).run().unwrap(),
    );
}

#[test]
fn checkpoint_of_another_run_is_rejected_and_unmodified() {
    let (_directory, path) = create_checkpoint_path();
    let sampler = |model: Model| model.sampler().seed(1).draws(200).checkpoint(&path);
    let original = sampler(normal_model(&Y));
    original.run().unwrap();
    let before = fs::read(&path).unwrap();
    let mut y = Y;
    y[7] += 1e-9;
    let others = [
        ("model or data", sampler(hierarchical_model())),
        ("model or data", sampler(normal_model(&y))),
        ("seed", original.clone().seed(2)),
        ("range of chains", original.clone().chain_numbers(4..8)),
        ("warm-up", original.clone().warmup(77)),
        ("thinning", original.clone().thin(2)),
        ("choice of variables", original.clone().store(["mu"])),
        (
            "initial point",
            original.clone().initial(Point::new().with("mu", 3)),
        ),
        (
            "kernel",
            original.clone().kernel(Nuts::default().max_depth(2)),
        ),
    ];
    for (fragment, other) in others {
        let error = other.run().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Mismatch && error.message().contains(fragment),
            "{fragment}: {error}"
        );
        assert!(fs::read(&path).unwrap() == before);
    }
}

#[test]
fn checkpoint_of_different_user_density_is_rejected() {
    let (_directory, path) = create_checkpoint_path();
    let run = |center| {
        let sampler = Sampler::for_density(CallbackDensity {
            center,
            ..CallbackDensity::new(2, || ())
        });
        sampler
            .kernel(Metropolis::with_sd(1))
            .warmup(0)
            .seed(1)
            .draws(128)
            .checkpoint(&path)
            .run()
    };
    run(0.0).unwrap();
    assert_eq!(run(1e-9).unwrap_err().kind(), ErrorKind::Mismatch);
}

#[test]
fn corruption_is_an_error_but_torn_last_write_is_recovered() {
    let (_directory, path) = create_checkpoint_path();
    let sampler = normal_model(&Y)
        .sampler()
        .seed(1)
        .chains(1)
        .draws(3)
        .checkpoint(&path);
    let trace = sampler.run().unwrap();
    let original = fs::read(&path).unwrap();
    let flipped = (0..original.len()).map(|index| {
        [
            &original[..index],
            &[original[index] ^ 0x80],
            &original[index + 1..],
        ]
        .concat()
    });
    let truncated = (1..original.len()).map(|length| original[..length].to_vec());
    for corrupted in flipped
        .chain(truncated)
        .chain([b"chain,draw,mu\n0,0,1.5\n".to_vec()])
    {
        fs::write(&path, &corrupted).unwrap();
        let error = sampler.run().unwrap_err();
        assert!(
            error.kind() == ErrorKind::Format && error.message().contains("run.checkpoint"),
            "{error}"
        );
        assert!(fs::read(&path).unwrap() == corrupted);
    }
    fs::write(&path, [&original[..], &original[40..300]].concat()).unwrap();
    let longer = sampler.clone().draws(4).run().unwrap();
    assert_same_draws(&longer.select_draws(..3).unwrap(), &trace);
    assert_same_draws(&sampler.draws(4).run().unwrap(), &longer);
}

#[test]
fn locked_or_inaccessible_checkpoint_is_rejected() {
    let (directory, path) = create_checkpoint_path();
    let sampler = normal_model(&Y).sampler().draws(10);
    let open_run = sampler.clone().checkpoint(&path).run_open().unwrap();
    assert!(
        sampler
            .clone()
            .checkpoint(&path)
            .run()
            .unwrap_err()
            .message()
            .contains("in use")
    );
    drop(open_run);
    sampler.clone().checkpoint(&path).run().unwrap();
    for path in [
        directory.path().into(),
        directory.path().join("no/such/directory"),
    ] {
        assert_eq!(
            sampler.clone().checkpoint(path).run().unwrap_err().kind(),
            ErrorKind::Io
        );
    }
}

#[test]
fn checkpoint_writes_are_append_only() {
    let (_directory, path) = create_checkpoint_path();
    let sampler = normal_model(&Y)
        .sampler()
        .kernel(Metropolis::default())
        .checkpoint(&path)
        .checkpoint_every(Duration::ZERO);
    let run = sampler.draws(1000).run_open().unwrap();
    let early = fs::read(&path).unwrap();
    drop(run.extend(9000).unwrap());
    let late = fs::read(&path).unwrap();
    let header_length = 30;
    assert!(late[header_length..].starts_with(&early[header_length..]));
    // Each draw is two values and two statistics.
    assert!(late.len() < 4 * 10_000 * 4 * 8 * 5 / 4, "{}", late.len());
}

#[cfg(unix)]
#[test]
fn full_disk_is_an_error_and_preserves_last_checkpoint() {
    let sampler = normal_model(&Y).sampler().seed(1).draws(20_000);
    if let Some(path) = child_argument() {
        let error = sampler
            .checkpoint(path)
            .checkpoint_every(Duration::ZERO)
            .run()
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::Io && error.message().contains("could not be written"),
            "{error}"
        );
        assert!(error.partial_trace().unwrap().shape().1 > 100);
        return;
    }
    let (_directory, path) = create_checkpoint_path();
    // Beyond this file size limit, a write is partial and then fails, as on a full disk.
    run_child_expecting_success(child_command("trap '' XFSZ; ulimit -f 301;", &path));
    let resumed = sampler.clone().checkpoint(&path).run().unwrap();
    assert!(
        resumed
            .info()
            .notes
            .iter()
            .any(|note| note.starts_with("Resumed"))
    );
    assert_same_draws(&resumed, &sampler.run().unwrap());
}

#[cfg(unix)]
fn assert_resumes_after_kills(kill_count: u64) {
    let (_directory, path) = create_checkpoint_path();
    let sampler = |delay: Duration| {
        let delayed = hierarchical_model()
            .sampler()
            .seed(1)
            .chains(2)
            .on_progress(move |_| std::thread::sleep(delay));
        delayed.thin(2)
    };
    if let Some(path) = child_argument() {
        // The sleeps keep the batches short, so that many kills interrupt a write.
        let long_run = sampler(Duration::from_millis(10))
            .draws(1_000_000)
            .time_limit(Duration::from_secs(60));
        long_run
            .checkpoint(path)
            .checkpoint_every(Duration::ZERO)
            .run()
            .unwrap();
        panic!("the run was not killed");
    }
    let file_size = || fs::metadata(&path).map_or(0, |file| file.len());
    for kill_index in 0..kill_count {
        // The first kill comes as soon as the file has a header, which is in warm-up.
        let target_size = file_size() + 1 + 7919 * kill_index % 20_000;
        let mut process = child_command("", &path).spawn().unwrap();
        while file_size() < target_size {
            assert!(
                process.try_wait().unwrap().is_none(),
                "{:?}",
                process.wait_with_output()
            );
            std::thread::sleep(Duration::from_micros(100 + 37 * kill_index % 900));
        }
        process.kill().unwrap();
        process.wait().unwrap();
    }
    let sampler = sampler(Duration::ZERO).draws(file_size() as usize / 200 + 100);
    let resumed = sampler.clone().checkpoint(&path).run().unwrap();
    assert!(
        resumed
            .info()
            .notes
            .iter()
            .any(|note| note.starts_with("Resumed"))
    );
    assert_same_draws(&resumed, &sampler.run().unwrap());
}

#[cfg(unix)]
#[test]
fn killed_process_resumes_with_same_draws() {
    assert_resumes_after_kills(5);
}

#[cfg(unix)]
#[test]
#[ignore = "long"]
fn process_killed_100_times_resumes_with_same_draws() {
    assert_resumes_after_kills(100);
}
