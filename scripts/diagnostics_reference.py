"""Write tests/trace/fixtures/diagnostics.json: draws of several kinds, and their ArviZ 1.3 diagnostics.

Usage: python scripts/diagnostics_reference.py
"""

import importlib
import json
import warnings
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special, stats

Floats = NDArray[np.float64]
OUTPUT_PATH = Path(__file__).parent.parent / "tests/trace/fixtures/diagnostics.json"
RNG = np.random.default_rng(20)
# ArviZ's functions on plain arrays, which have no type annotations.
array_stats: Any = importlib.import_module("arviz_stats.base").array_stats


def simulate_ar1(rho: float, chains: int = 4, draws: int = 300) -> Floats:
    """Simulate stationary standard normal chains with lag-1 autocorrelation `rho`."""
    values = RNG.normal(size=(chains, draws))
    for draw in range(1, draws):
        values[:, draw] = rho * values[:, draw - 1] + np.sqrt(1 - rho**2) * values[:, draw]
    return values


def simulate_cases() -> dict[str, Floats]:
    """Simulate draws that cover every branch of the diagnostics."""
    repeated = np.repeat(simulate_ar1(0.5, draws=100), 3, axis=1)
    return {
        "independent": simulate_ar1(0),
        "autocorrelated": simulate_ar1(0.95),
        "antithetic": simulate_ar1(-0.7),
        "heavy_tailed": RNG.standard_cauchy((4, 300)),
        "tied": np.round(1.5 * simulate_ar1(0.5)),
        "binary": (simulate_ar1(0.5) > 0.5).astype(float),
        "repeated": repeated,
        "odd_length": simulate_ar1(0.6, 3, 201),
        "short": simulate_ar1(0, 2, 9),
        "unmixed": simulate_ar1(0.3) + np.array([[0], [0], [0], [3]]),
        "unequal_spread": simulate_ar1(0) * np.array([[1], [1], [1], [4]]),
    }


def compute_diagnostics(draws: Floats) -> dict[str, Any]:
    """Compute every statistic of `draws`."""
    statistics = {
        "draws": draws,
        "mean": draws.mean(),
        "sd": draws.std(ddof=1),
        "hdi": array_stats.hdi(draws.ravel(), 0.94),
        "eti": array_stats.eti(draws.ravel(), 0.89),
        "r_hat": array_stats.rhat(draws),
        "r_hat_classic": array_stats.rhat(draws, method="identity"),
        "ess_bulk": array_stats.ess(draws, method="bulk"),
        "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
        "ess_mean": array_stats.ess(draws, method="mean"),
        "ess_quantile": array_stats.ess(draws, method="quantile", prob=0.3),
        "mcse_mean": array_stats.mcse(draws, method="mean"),
        "mcse_sd": array_stats.mcse(draws, method="sd"),
        "bfmi": array_stats.bfmi(draws),
        "autocorrelation": array_stats.autocorr(draws[0])[:120],
    }
    return {name: np.asarray(value).tolist() for name, value in statistics.items()}


def compute_smoothing(log_weights: Floats, relative_ess: float) -> dict[str, Any]:
    """Pareto smoothing. ArviZ takes log-likelihoods, which are minus the log weights."""
    smoothed, k = array_stats.psislw(-log_weights, r_eff=relative_ess)
    return {
        "raw": log_weights.tolist(),
        "relative_ess": relative_ess,
        "k": float(k),
        "top": np.sort(smoothed)[-60:].tolist(),
    }


def compute_comparison() -> dict[str, Any]:
    """LOO, WAIC and their comparison for three models y ~ Normal(mu, sigma) that differ in sigma."""
    y = np.round(np.append(RNG.standard_t(4, 39), 9.0), 3)
    mu = np.round(y.mean() + 0.5 * simulate_ar1(0.4), 6)
    models, scores = {}, {}
    for sigma in (0.9, 1.6, 4.0):
        log_likelihood = stats.norm.logpdf(y, mu[..., None], sigma)
        loo = az.loo(az.from_dict({"posterior": {"mu": mu}, "log_likelihood": {"y": log_likelihood}}), pointwise=True)
        flat = log_likelihood.reshape(-1, y.size)
        # ArviZ 1.3 has no WAIC: this is equation 11 of Vehtari, Gelman and Gabry (2017).
        waic = special.logsumexp(flat, axis=0, b=1 / len(flat)) - flat.var(axis=0, ddof=1)
        scores[str(sigma)] = loo
        models[str(sigma)] = {
            "elpd": float(loo.elpd),
            "se": float(loo.se),
            "p": float(loo.p),
            "pointwise": loo.elpd_i.values.tolist(),
            "pareto_k": loo.pareto_k.values.tolist(),
            "waic": waic.sum(),
        }
    table = az.compare(scores, round_to="none")
    # ArviZ stops optimising the stacking weights early, so its objective is minimised again at a tight tolerance.
    densities = np.exp([models[name]["pointwise"] for name in table.index]).T
    optimum = optimize.minimize(
        lambda weights: -np.log(densities @ weights).sum(),
        table["weight"].to_numpy(),
        jac=lambda weights: -(densities / (densities @ weights)[:, None]).sum(axis=0),
        bounds=[(0, 1)] * len(table),
        constraints=optimize.LinearConstraint(np.ones(len(table)), 1, 1),
        tol=1e-15,
    )
    np.testing.assert_allclose(optimum.x, table["weight"], atol=1e-3)
    ranking = {column: table[column].tolist() for column in ("elpd_diff", "dse")}
    return {
        "y": y.tolist(),
        "mu": mu.tolist(),
        "models": models,
        "order": list(table.index),
        "weight": optimum.x.tolist(),
        **ranking,
    }


def main() -> None:
    """Write the fixture."""
    warnings.simplefilter("ignore")
    reference = {
        "kinds": {name: compute_diagnostics(np.round(draws, 5)) for name, draws in simulate_cases().items()},
        "smoothing": [
            compute_smoothing(np.round(scale * RNG.exponential(size=count), 6), ess)
            for scale, count, ess in [(0.2, 1000, 1.0), (0.9, 1000, 0.4), (6.0, 300, 1.0), (0.5, 60, 1.0)]
        ],
        "comparison": compute_comparison(),
    }
    OUTPUT_PATH.write_text(json.dumps(reference, separators=(",", ":"), allow_nan=False) + "\n")


if __name__ == "__main__":
    main()
