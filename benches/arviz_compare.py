"""Time the summary, LOO and the plots beside ArviZ 1.3 on the same 4 x 1000 draws, and check that the statistics agree.

Usage: python benches/arviz_compare.py [--sizes 10 10000] [--jobs summary loo ..] [--keep DIRECTORY]

A size is the number of parameters, and of observations. LOO's posterior always has 10 parameters. Plots are timed
to the bytes of a PNG, and both sides draw the same elements. --keep leaves both sides' plots in a directory.
"""

import argparse
import io
import statistics
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import signal, stats

ROOT = Path(__file__).parent.parent


def select_first(count: int) -> dict[str, Any]:
    """Return the plot options that select the first `count` parameters."""
    return {"var_names": ["b"], "coords": {"b_dim_0": list(range(count))}}


JOBS: dict[str, Callable[[Any], Any]] = {
    "summary": lambda data: az.summary(data, ci_prob=0.94, ci_kind="hdi", round_to="none"),
    "loo": lambda data: az.loo(data, pointwise=True),
    "trace": lambda data: az.plot_trace_dist(data, compact=False, **select_first(4)),
    "rank": lambda data: az.plot_rank(data, **select_first(4)),
    "autocorrelation": lambda data: az.plot_autocorr(data, max_lag=50, **select_first(4)),
    "posterior": lambda data: az.plot_dist(data, ci_prob=0.94, ci_kind="hdi", **select_first(4)),
    "densities": lambda data: az.plot_dist({"one": data, "two": data}, **select_first(4)),
    "forest": lambda data: az.plot_forest(data, combined=True, ci_probs=(0.5, 0.94), ci_kind="hdi", **select_first(10)),
    "pairs": lambda data: az.plot_pair(data, visuals={"divergence": True}, **select_first(3)),
    "energy": az.plot_energy,
    "predictive_check": lambda data: az.plot_ppc_dist(data, num_samples=40, kind="kde"),
    "band": lambda data: az.plot_lm(data, x="x", y="y", ci_prob=(0.5, 0.94), ci_kind="hdi"),
}


def make_draws(size: int, directory: Path) -> tuple[Any, Any]:
    """Write AR(1) draws to `directory`; return one data set with all `size` parameters, and one with 10."""
    rng = np.random.default_rng(1)
    b = signal.lfilter([1], [1, -0.3], rng.normal(size=(4, 1000, size)), axis=1)
    x = np.linspace(0, 3, size)
    y = x + rng.normal(size=size)
    mean = x + (b[..., :1] + b[..., 1:2] * (x - 1.5)) / np.sqrt(size)
    arrays = {
        "posterior": b,
        "few": b[..., :10],
        "energy": (b[..., :10] ** 2).sum(axis=2),
        "diverging": b[..., 0] < -2.8,
        "log_likelihood": stats.norm.logpdf(y, mean),
        "predicted": mean + rng.normal(size=mean.shape),
        "observed": y,
        "x": x,
    }
    for name, values in arrays.items():
        values.astype("<f8").tofile(directory / name)
    groups = {
        "sample_stats": {name: arrays[name] for name in ("energy", "diverging")},
        "log_likelihood": {"y": arrays["log_likelihood"]},
        "posterior_predictive": {"y": arrays["predicted"]},
        "observed_data": {"y": y},
        "constant_data": {"x": x},
    }
    dims = {"x": ["row"], "y": ["row"]}
    wide, narrow = (
        az.from_dict({"posterior": {"b": arrays[name]}, **groups}, dims=dims) for name in ("posterior", "few")
    )
    return wide, narrow


def run_arviz(job: str, data: Any) -> Any:
    """Run `job` in ArviZ; return its table, or the bytes of its plot."""
    result = JOBS[job](data)
    if job in ("summary", "loo"):
        return result
    png_buffer = io.BytesIO()
    result.get_viz("figure").savefig(png_buffer, format="png")
    plt.close("all")
    return png_buffer.getvalue()


def time_arviz(job: str, data: Any) -> tuple[float, Any]:
    """Return the median time of three runs (one run, if it takes over three seconds), and the result."""
    seconds: list[float] = []
    while len(seconds) < 3 and max(seconds, default=0) < 3:
        start = time.perf_counter()
        result = run_arviz(job, data)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def check_agreement(job: str, arviz_result: Any, directory: Path) -> None:
    """Fail unless the two sides' tables agree; save ArviZ's plot."""
    if job == "summary":
        columns = ["mean", "sd", "hdi94_lb", "hdi94_ub", "mcse_mean", "mcse_sd", "ess_bulk", "ess_tail", "r_hat"]
        expected = arviz_result[columns].to_numpy(float)
    elif job == "loo":
        expected = np.column_stack([arviz_result.elpd_i, arviz_result.pareto_k])
    else:
        (directory / f"{job}-arviz.png").write_bytes(arviz_result)
        return
    priory_result = pd.read_csv(directory / f"{job}-priory.csv", index_col=0)
    np.testing.assert_allclose(priory_result.to_numpy(), expected, rtol=1e-8, atol=1e-8)


def compare_jobs(size: int, jobs: list[str], directory: Path) -> None:
    """Print one line of the table for each job."""
    wide, narrow = make_draws(size, directory)
    command = ["cargo", "bench", "--quiet", "--bench", "results", "--", str(directory), str(size), *jobs]
    stdout = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    for job, text in (line.split() for line in stdout.splitlines()):
        arviz_seconds, result = time_arviz(job, narrow if job == "loo" else wide)
        check_agreement(job, result, directory)
        priory_seconds = float(text)
        times = f"{1e3 * priory_seconds:.2f} | {1e3 * arviz_seconds:.0f}"
        print(f"| {job} | {size} | {times} | {arviz_seconds / priory_seconds:.1f}x |", flush=True)


def main() -> None:
    """Run the chosen jobs at the chosen sizes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10, 10_000])
    parser.add_argument("--jobs", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    # ArviZ takes the quantiles of its tail ESS from this setting.
    az.rcParams["stats.ci_prob"] = 0.95
    print("| Job | Size | priory, ms | ArviZ, ms | Ratio |\n| --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as temp_directory:
        for size in options.sizes:
            directory = (options.keep or Path(temp_directory)).resolve() / str(size)
            directory.mkdir(parents=True, exist_ok=True)
            compare_jobs(size, options.jobs, directory)


if __name__ == "__main__":
    main()
