//! What a trace records about the run that produced it.

use super::chain::{Chain, add_proposal_counts};
use super::problem::Problem;
use crate::infer::kernel::erased::DynAdapter;
use crate::model::TermKind;
use crate::stats::{R_HAT_LIMIT, r_hat};
use crate::trace::{RunInfo, Trace, Warning, WarningKind};

/// Records each block's kernel, and what its adapter reports, in `info` and `warnings`.
pub(super) fn record_kernels(
    problem: &Problem,
    adapters: &[Box<dyn DynAdapter>],
    chains: &[Chain],
    info: &mut RunInfo,
    warnings: &mut Vec<Warning>,
) {
    let sampled_chains = chains.iter().filter(|chain| chain.sweep_count() > 0);
    let proposal_counts =
        sampled_chains
            .map(Chain::total_proposal_counts)
            .reduce(|mut totals, counts| {
                add_proposal_counts(&mut totals, &counts);
                totals
            });
    let mut kernel_names = Vec::new();
    for (block_index, (block, adapter)) in problem.blocks.iter().zip(adapters).enumerate() {
        let mut block_info = RunInfo::default();
        if let Some(counts) = &proposal_counts {
            adapter.record_run_info(&counts[block_index], &mut block_info);
            warnings.extend(adapter.check_sampling(&counts[block_index]));
        }
        let qualify = |name: String| {
            if adapters.len() > 1 {
                format!("{name} for {}", block.label)
            } else {
                name
            }
        };
        kernel_names.push(qualify(adapter.name()));
        info.settings.extend(
            block_info
                .settings
                .into_iter()
                .map(|(name, value)| (qualify(name), value)),
        );
        info.figures.extend(
            block_info
                .figures
                .into_iter()
                .map(|(name, value)| (qualify(name), value)),
        );
        info.notes.extend(block_info.notes);
    }
    info.kernel = kernel_names.join("; ");
}

/// Warns if a numerical failure that warm-up met is near enough to the chains to cut off mass. Only
/// warm-up is used, because a run that resumes from a checkpoint repeats it exactly.
pub(super) fn check_numerical_failures(problem: &Problem, chains: &[Chain]) -> Option<Warning> {
    let states: Vec<&[f64]> = chains.iter().map(|chain| &*chain.state).collect();
    let failure = problem.lowered.as_ref()?.find_numerical_failure(&states)?;
    let message = format!(
        "The log density of `{}` cannot be computed at some plausible values of the latents. The \
         sampler rejects them, so the draws may omit part of the posterior. At those values, {}.",
        failure.term_name, failure.description
    );
    Some(Warning::new(WarningKind::Sampler, message).about([&failure.term_name]))
}

/// A note for a model that has only priors, as when `observed` was left out.
pub(super) fn describe_prior_only(problem: &Problem) -> Option<String> {
    let terms = problem.lowered.as_ref()?.model.terms();
    let is_prior_only = terms
        .iter()
        .all(|term| matches!(term.kind, TermKind::Prior { .. }));
    is_prior_only.then(|| {
        "No data were observed, so these are draws from the prior. To condition on data, end \
         their statement with `observed`."
            .into()
    })
}

/// Warns if the chains disagree in log density. That depends on every latent, including those that
/// were not stored and so have no diagnostics.
pub(super) fn check_log_density_r_hat(trace: &Trace) -> Option<Warning> {
    let r_hat = r_hat(&trace.log_densities().ok()?.chains()).ok()?;
    (r_hat > R_HAT_LIMIT).then(|| {
        let message = format!(
            "The chains have not mixed: R-hat is {r_hat:.3} for the log density. The cause may be \
             a variable that was not stored; store them all in a shorter run to find it, or take \
             more draws."
        );
        Warning::new(WarningKind::Sampler, message)
    })
}
