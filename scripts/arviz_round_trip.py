"""Check that ArviZ 1.3 opens priory's stores, that priory opens ArviZ's, and that the two agree on each.

Usage: python scripts/arviz_round_trip.py    (needs cargo, and: pip install "arviz==1.3.*" zarr matplotlib)
"""

import io
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

ROOT = Path(__file__).parent.parent
COLUMNS = ["mean", "sd", "hdi94_lb", "hdi94_ub", "mcse_mean", "mcse_sd", "ess_bulk", "ess_tail", "r_hat"]


def run_example(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    """Run examples/arviz.rs."""
    command = ["cargo", "run", "--quiet", "--all-features", "--example", "arviz", "--", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)


def run_example_expecting_success(*arguments: str | Path) -> str:
    """Run the example, assert that it succeeds, and return its stdout."""
    run = run_example(*arguments)
    assert run.returncode == 0, run.stderr
    return run.stdout


def assert_agree(store: Path) -> Any:
    """Load `store` in both libraries, and compare their summaries and LOO."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        data = az.from_zarr(store).load()
    summary, pointwise = (
        pd.read_csv(io.StringIO(text), index_col=0)
        for text in run_example_expecting_success("load", store).split("\n\n")
    )
    arviz_summary = az.summary(data, ci_prob=0.94, ci_kind="hdi", round_to="none")
    assert sorted(summary.index) == sorted(arviz_summary.index), (summary.index, arviz_summary.index)
    np.testing.assert_allclose(summary, arviz_summary.loc[summary.index, COLUMNS].to_numpy(float), rtol=1e-8, atol=1e-8)
    loo = az.loo(data, pointwise=True)
    np.testing.assert_allclose(pointwise, np.column_stack([loo.elpd_i, loo.pareto_k]), rtol=1e-8, atol=1e-8)
    print(f"{store.name}: {len(summary)} rows and {len(pointwise)} observations agree")
    return data


def check_priory_stores(directory: Path) -> None:
    """Check a new store, a slice of it saved by ArviZ, and the format 1 fixture."""
    run_example_expecting_success("save", directory / "priory.zarr")
    data = assert_agree(directory / "priory.zarr")
    groups = {"posterior", "sample_stats", "log_likelihood", "posterior_predictive", "prior", "prior_predictive"}
    assert set(data.children) == groups | {"observed_data"}, list(data.children)
    assert data.posterior["level"].dims == ("chain", "draw", "site")
    assert sorted(data.posterior["site"].values) == sorted(["Ås", "B/2", 'x, "y"'])
    assert data.sample_stats["diverging"].dtype == bool
    az.plot_ppc_dist(data)
    az.plot_energy(data)
    data.sel(draw=slice(0, 499)).to_zarr(directory / "resaved.zarr")
    assert_agree(directory / "resaved.zarr")
    assert_agree(ROOT / "tests/trace/fixtures/format-1.zarr")


def check_arviz_store(directory: Path) -> None:
    """Check an ArviZ store with each common dtype and label type, complete and then with parts missing."""
    rng = np.random.default_rng(1)
    groups = {
        "posterior": {
            "mu": rng.normal(size=(4, 500)),
            "count": rng.poisson(4, (4, 500)).astype("int32"),
            "w": rng.normal(size=(4, 500, 3, 2)),
        },
        "sample_stats": {"diverging": np.zeros((4, 500), bool), "step_size": np.ones((4, 500), "float32")},
        "log_likelihood": {"y": -rng.exponential(0.3, (4, 500, 6))},
        "observed_data": {"y": np.arange(6)},
        "constant_data": {"x": np.arange(6.0)},
    }
    coords = {"county": ["A/b", "βήτα", "c d"], "year": [1999, 2004]}
    az.from_dict(groups, dims={"w": ["county", "year"]}, coords=coords).to_zarr(directory / "arviz.zarr")
    assert_agree(directory / "arviz.zarr")
    for missing_path in ("posterior/mu/c", "posterior/mu"):
        shutil.rmtree(directory / "arviz.zarr" / missing_path)
        run = run_example("load", directory / "arviz.zarr")
        assert run.returncode != 0 and "posterior/mu" in run.stderr and "missing" in run.stderr, run


def main() -> None:
    """Run both directions."""
    warnings.simplefilter("ignore")
    plt.switch_backend("agg")
    # ArviZ takes the quantiles of its tail ESS from this setting.
    az.rcParams["stats.ci_prob"] = 0.95
    with tempfile.TemporaryDirectory() as directory:
        check_priory_stores(Path(directory))
        check_arviz_store(Path(directory))


if __name__ == "__main__":
    main()
