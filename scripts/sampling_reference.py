"""Prints the posterior means and sds that tests/sampling expects, by quadrature with SciPy."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import integrate, stats

Array = NDArray[np.float64]
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
STANDARD_ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def print_moments(name: str, grid: Array, weights: Array, means: Array, variances: Array | float = 0.0) -> None:
    """Print the marginal moments of a quantity with conditional `means` and `variances` at each point of `grid`."""
    mass = integrate.simpson(weights, x=grid)
    mean = integrate.simpson(weights * means, x=grid) / mass
    variance = integrate.simpson(weights * ((means - mean) ** 2 + variances), x=grid) / mass
    print(f"{name}: mean {mean:.6f}, sd {np.sqrt(variance):.6f}")


def print_normal_mean_moments(
    name: str,
    y: Array,
    sds: Callable[[Array], Array],
    prior: tuple[float, float],
    scale_prior: Callable[[Array], Array],
) -> None:
    """y ~ Normal(mu, sds(scale)) with a normal prior on mu, which is integrated out exactly."""
    log_scale = np.linspace(-20, 12, 400_001)
    scale = np.exp(log_scale)
    sd = sds(scale[:, None]) * np.ones_like(y)
    variance = 1 / (prior[1] ** -2 + (sd**-2).sum(axis=1))
    mean = variance * (prior[0] / prior[1] ** 2 + (y / sd**2).sum(axis=1))
    joint = stats.norm.logpdf(y, mean[:, None], sd).sum(axis=1) + stats.norm.logpdf(mean, *prior)
    marginal = joint + 0.5 * np.log(variance) + scale_prior(scale) + log_scale
    weights = np.exp(marginal - marginal.max())
    print_moments(f"{name}, mu", log_scale, weights, mean, variance)
    print_moments(f"{name}, scale", log_scale, weights, scale)


def print_local_level_moments() -> None:
    """A random walk observed with noise; the walk is integrated out exactly. Both scales are HalfNormal(1)."""
    time = np.arange(80)
    y = 10 + 2 * np.sin(time / 6) + np.cos(time**2)
    values, vectors = np.linalg.eigh(np.minimum.outer(time, time))
    ones = vectors.T @ np.ones(80)
    y = vectors.T @ y
    grid = np.linspace(1e-3, 2, 400)
    variances = grid[:, None, None] ** 2 * values + grid[None, :, None] ** 2
    # The first value's variance of 100^2 is a rank-one update.
    precision = 1e-4 + (ones**2 / variances).sum(axis=2)
    projection = (ones * y / variances).sum(axis=2)
    fit = (y**2 / variances + np.log(variances)).sum(axis=2) - projection**2 / precision + np.log(precision)
    joint = -0.5 * (fit + grid[:, None] ** 2 + grid**2)
    for axis, name in enumerate(["sigma", "tau"]):
        print_moments(
            f"local level, {name}", grid, integrate.simpson(np.exp(joint - joint.max()), x=grid, axis=axis), grid
        )


def main() -> None:
    strengths = np.array([1055.0, 1053, 1226, 967, 980, 1049, 1040, 1051, 1002, 1057])
    print_normal_mean_moments("foundry", strengths, lambda s: s, (1000, 100), stats.expon(scale=100).logpdf)
    half_cauchy = stats.halfcauchy(scale=5).logpdf
    print_normal_mean_moments("weak data", EFFECTS, lambda s: np.hypot(s, STANDARD_ERRORS), (0, 5), half_cauchy)
    print_normal_mean_moments("strong data", EFFECTS, lambda s: np.hypot(s, STANDARD_ERRORS / 100), (0, 5), half_cauchy)
    print_local_level_moments()
    p = np.linspace(0, 1, 100_001)
    print_moments("truncated normal prior", p, stats.norm.pdf(p, 0.8, 0.2) * stats.binom.pmf(8, 10, p), p)


if __name__ == "__main__":
    main()
