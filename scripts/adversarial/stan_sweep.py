"""Run Stan's NUTS on the adversarial posteriors, and count the outcomes as the Rust sweep does.

    cargo bench --bench adversarial -- --export DIRECTORY [--set known|further]
    python scripts/adversarial/stan_sweep.py DIRECTORY [--seeds 20] [--cases a,b] [--timeout 300] [--verbose]

Each file in models/ is the Stan equivalent of a case, with the same parameterisation and with its
discrete latents summed out. A run has Stan's default settings, on one thread. It warns if there is a
divergence, a saturated tree depth, an E-BFMI under 0.3, an R-hat above 1.01, or a bulk or tail ESS
under 100 per chain. A run that raises an exception or exceeds the timeout is an error.
Needs Python 3.12, stanli 0.24, ArviZ 1.3, SciPy and a platform that has fork.
"""

import argparse
import functools
import json
import math
import multiprocessing
import os
import re
import statistics
import sys
import time
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import stanli
from arviz_stats.base import array_stats
from scipy import stats

MODEL_DIRECTORY = Path(__file__).parent / "models"
CHAIN_COUNT = 4

# The constants of tests/adversarial/criterion.rs.
MAX_Z_SCORE = 5.0
MIN_ESS = 400.0
RARE_EVENT_COUNT = MAX_Z_SCORE**2

# The thresholds of Stan's diagnostics.
MAX_R_HAT = 1.01
MIN_ESS_PER_CHAIN = 100
MIN_BFMI = 0.3


class Outcome(Enum):
    """The classification of a run. Each value is a column heading."""

    RIGHT = "Right"
    RIGHT_WITH_WARNING = "Right, warned"
    WRONG_WITH_WARNING = "Wrong, warned"
    SILENTLY_WRONG = "Silently wrong"
    ERROR = "Error"


@dataclass(frozen=True)
class Run:
    """The result of one run. `details` lists its failed checks and its warnings."""

    outcome: Outcome
    details: list[str]
    milliseconds: float = math.nan
    min_ess: float = math.nan


@dataclass(frozen=True)
class Check:
    """The exact moments of `variable`, or of the indicator of `region`, in which None is an infinite bound."""

    variable: str
    region: list[float | None] | None
    mean: float
    sd: float

    def compute_estimate(self, draws: np.ndarray) -> tuple[float, float]:
        """Return the sample mean and its clamped ESS, from `draws` shaped (chain, draw)."""
        values = draws
        if self.region is not None:
            lower, upper = self.region
            is_inside = (draws > (-math.inf if lower is None else lower)) & (
                draws <= (math.inf if upper is None else upper)
            )
            values = np.where(np.isnan(draws), math.nan, is_inside)
        has_ess = np.isfinite(values).all() and np.ptp(values) > 0
        ess = float(array_stats.ess(values, method="mean")) if has_ess else values.size
        return float(values.mean()), min(max(ess, MIN_ESS), values.size)

    def accepts(self, estimate: float, ess: float) -> bool:
        """Apply the criterion of `Check::accepts` in tests/adversarial/criterion.rs."""
        if not math.isfinite(estimate):
            return False
        probability, frequency = (self.mean, estimate) if self.mean <= 0.5 else (1 - self.mean, 1 - estimate)
        if self.region is not None and probability * ess < RARE_EVENT_COUNT:
            trial_count = round(ess)
            event_count = round(frequency * trial_count)
            binomial = stats.binom(trial_count, probability)
            return bool(min(binomial.cdf(event_count), binomial.sf(event_count - 1)) >= stats.norm.sf(MAX_Z_SCORE))
        return abs(estimate - self.mean) <= MAX_Z_SCORE * self.sd / math.sqrt(ess)


@dataclass(frozen=True)
class Case:
    """An exported case, with its compiled Stan model."""

    model: Any
    dimension: int
    checks: list[Check]
    ess_variable: str | None


@functools.cache
def load_case(path: Path) -> Case:
    """Read the export at `path` and compile its model. Forked workers inherit the cache."""
    document = json.loads(path.read_text())
    data: dict[str, Any] = {}
    for name, values in document["data"].items():
        # Stan accepts an integer for a real, but not the reverse.
        data[name] = [int(value) if value.is_integer() else value for value in values]
        data[f"{name}_count"] = len(values)
    model_path = MODEL_DIRECTORY / f"{path.stem.removesuffix('_observed')}.stan"
    return Case(
        model=stanli.Model(stan_file=str(model_path), data=data),
        dimension=document["dimension"],
        checks=[Check(**check) for check in document["checks"]],
        ess_variable=document["ess_variable"],
    )


def get_draws(fit: Any, variable: str) -> np.ndarray:
    """Return the draws of `variable`, whose index starts at 0 as in priory, shaped (chain, draw)."""
    stan_name = re.sub(r"\[(\d+)\]", lambda match: f"[{int(match[1]) + 1}]", variable)
    return np.asarray(fit.draws(stan_name))


def find_failures(case: Case, fit: Any) -> list[str]:
    """Return a description of each check of `case` that `fit` fails."""
    failures = []
    for check in case.checks:
        estimate, ess = check.compute_estimate(get_draws(fit, check.variable))
        if not check.accepts(estimate, ess):
            failures.append(f"{check}: got {estimate:.4e} with clamped ESS {ess:.0f}")
    if case.ess_variable is not None:
        ess = float(array_stats.ess(get_draws(fit, case.ess_variable), method="bulk"))
        if math.isnan(ess) or ess < MIN_ESS:
            failures.append(f"bulk ESS of {case.ess_variable}: expected at least {MIN_ESS:.0f}, got {ess:.0f}")
    return failures


def diagnose_fit(fit: Any) -> tuple[list[str], float]:
    """Return the warnings of `fit`, and its minimum bulk or tail ESS. Constant columns are ignored."""
    columns = np.moveaxis(fit.draws(), 2, 0)
    columns = columns[np.isfinite(columns).all(axis=(1, 2))]
    columns = columns[np.ptp(columns, axis=(1, 2)) > 0]
    bulk_ess = array_stats.ess(columns, method="bulk")
    tail_ess = array_stats.ess(columns, method="tail", prob=(0.05, 0.95))
    min_ess = float(np.nanmin([bulk_ess, tail_ess]))
    max_r_hat = float(np.nanmax(array_stats.rhat(columns)))
    min_bfmi = float(np.min(fit.ebfmi()))
    conditions = {
        f"{fit.divergences.sum()} divergences": fit.divergences.any(),
        f"{fit.max_treedepth_hits.sum()} transitions at the maximum tree depth": fit.max_treedepth_hits.any(),
        f"E-BFMI {min_bfmi:.2f}": min_bfmi < MIN_BFMI,
        f"R-hat {max_r_hat:.3f}": max_r_hat > MAX_R_HAT,
        f"ESS {min_ess:.0f}": min_ess < MIN_ESS_PER_CHAIN * CHAIN_COUNT,
    }
    return [f"warning: {message}" for message, is_raised in conditions.items() if is_raised], min_ess


def sample_case(path: Path, seed: int) -> Run:
    """Sample the case at `path` once, and classify the result."""
    case = load_case(path)
    start = time.perf_counter()
    try:
        fit = case.model.sample(chains=CHAIN_COUNT, parallel_chains=1, seed=seed, refresh=0)
    except RuntimeError as error:
        return Run(Outcome.ERROR, [f"error: {error}"])
    milliseconds = 1e3 * (time.perf_counter() - start)
    failures = find_failures(case, fit)
    with np.errstate(divide="ignore", invalid="ignore"):
        warnings, min_ess = diagnose_fit(fit)
    if failures:
        outcome = Outcome.WRONG_WITH_WARNING if warnings else Outcome.SILENTLY_WRONG
    else:
        outcome = Outcome.RIGHT_WITH_WARNING if warnings else Outcome.RIGHT
    return Run(outcome, failures + warnings, milliseconds, min_ess)


def sample_with_timeout(path: Path, seed: int, timeout_seconds: float) -> Run:
    """Call `sample_case` in a child process, which is terminated after `timeout_seconds`."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(sample_case, (path, seed)).get(timeout_seconds)
        except multiprocessing.TimeoutError:
            return Run(Outcome.ERROR, [f"error: no result within the timeout of {timeout_seconds} s"])


def compute_median(values: list[float]) -> float:
    """Return the upper median of the `values` that are not NaN, or NaN if there is none."""
    numbers = [value for value in values if not math.isnan(value)]
    return statistics.median_high(numbers) if numbers else math.nan


def print_cells(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_row(name: str, dimension: str, runs: list[Run]) -> None:
    counts = [str(sum(run.outcome is outcome for run in runs)) for outcome in Outcome]
    milliseconds = compute_median([run.milliseconds for run in runs])
    min_ess = compute_median([run.min_ess for run in runs])
    print_cells([name, dimension, *counts, f"{milliseconds:.1f}", f"{min_ess:.0f}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("export_directory", type=Path)
    parser.add_argument("--seeds", type=int, default=20, help="the number of seeds for each case")
    parser.add_argument("--cases", help="comma-separated names; by default, every exported case")
    parser.add_argument("--timeout", type=float, default=300.0, help="the limit for one run, in seconds")
    parser.add_argument("--verbose", action="store_true", help="describe each wrong or warned run on stderr")
    args = parser.parse_args()
    paths = {path.stem: path for path in sorted(args.export_directory.glob("*.json"))}
    names = args.cases.split(",") if args.cases else list(paths)
    if not paths:
        parser.error(f"export_directory must contain exported cases, got {args.export_directory}")
    if unknown_names := [name for name in names if name not in paths]:
        parser.error(f"--cases must name exported cases, got {', '.join(unknown_names)}")
    if args.seeds < 1:
        parser.error(f"--seeds must be positive, got {args.seeds}")

    headings = ["Case", "Dimension", *(outcome.value for outcome in Outcome), "Median ms", "Median min ESS"]
    print_cells(headings)
    print_cells(["---"] + ["---:"] * (len(headings) - 1))
    all_runs = []
    for name in names:
        case = load_case(paths[name])
        runs = [sample_with_timeout(paths[name], seed, args.timeout) for seed in range(1, args.seeds + 1)]
        print_row(name, str(case.dimension), runs)
        for seed, run in enumerate(runs, start=1):
            if args.verbose and run.outcome is not Outcome.RIGHT:
                print(f"{name}, seed {seed}: {run.outcome.value}", *run.details, sep="\n    ", file=sys.stderr)
        all_runs += runs
    print_row("Total", "", all_runs)


if __name__ == "__main__":
    main()
