"""ESS per call of the fine solver for tinyDA: adaptive random-walk Metropolis, and delayed acceptance.

Usage: peers.py EXECUTABLE, where `cargo bench --bench costly --no-run` names the executable.
It needs `pip install tinyDA ray "matplotlib<3.10" "scipy<1.13"`, in an environment of its own.

The peers are initialised at the coarse posterior's mode, with its inverse Hessian as the proposal covariance, at no
cost in fine calls. Their warm-up is the fraction of each chain, up to a half, that maximises the ESS.
"""

import contextlib
import io
import json
import subprocess
import sys
from typing import Any

import arviz
import numpy as np
import scipy.optimize
import scipy.stats
import tinyDA
from numpy.typing import NDArray

Vector = NDArray[np.float64]

CHAINS = 4
DRAWS = 1200
RANDOM_WALK_DRAWS = 6000
SUBCHAIN_LENGTHS = [10, 40, 160]
FINE, COARSE = 0, 1


class Solver:
    """The Rust benchmark's solver and data."""

    def __init__(self, executable: str, name: str) -> None:
        process = subprocess.Popen(
            [executable, "--serve", name], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        assert process.stdin and process.stdout
        self.requests = process.stdin
        self.responses = process.stdout
        self.noise, truth, data = (json.loads(self.responses.readline()) for _ in range(3))
        self.dimension = len(truth)
        self.data = np.array(data)
        self.calls = [0, 0]

    def solve(self, level: int, parameters: Vector) -> Vector:
        self.calls[level] += 1
        print(" ".join(map(str, [level, *parameters.tolist()])), file=self.requests)
        return np.array(self.responses.readline().split(), dtype=float)

    def posterior(self, level: int, adaptive: bool = False) -> Any:
        likelihood = tinyDA.AdaptiveGaussianLogLike if adaptive else tinyDA.GaussianLogLike
        return tinyDA.Posterior(
            scipy.stats.multivariate_normal(np.zeros(self.dimension)),
            likelihood(self.data, self.noise**2 * np.eye(len(self.data))),
            lambda parameters: self.solve(level, parameters),
        )

    def fit_coarse_laplace(self) -> tuple[Vector, Vector]:
        fit = scipy.optimize.least_squares(
            lambda x: np.concatenate([(self.solve(COARSE, x) - self.data) / self.noise, x]), np.zeros(self.dimension)
        )
        return fit.x, np.linalg.inv(fit.jac.T @ fit.jac)


def run_chain(solver: Solver, subchain_length: int, error_model: str | None) -> Vector:
    """One chain, by plain adaptive Metropolis if `subchain_length` is 0. Chains share no error model."""
    mode, covariance = solver.fit_coarse_laplace()
    proposal = tinyDA.AdaptiveMetropolis(2.4**2 / solver.dimension * covariance, t0=300)
    levels = [solver.posterior(COARSE, error_model is not None)] if subchain_length else []
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        run = tinyDA.sample(
            [*levels, solver.posterior(FINE)],
            proposal,
            DRAWS if subchain_length else RANDOM_WALK_DRAWS,
            initial_parameters=mode,
            subchain_length=max(subchain_length, 1),
            adaptive_error_model=error_model,
            store_coarse_chain=False,
            force_sequential=True,
        )
    return np.array([link.parameters for link in run["chain_fine_0" if subchain_length else "chain_0"]])


def min_ess(draws: Vector, method: str = "bulk") -> float:
    return min(float(arviz.ess(draws[:, :, index], method=method)) for index in range(draws.shape[2]))


def measure_sampler(solver: Solver, name: str, subchain_length: int, error_model: str | None) -> None:
    np.random.seed(1)  # tinyDA draws from NumPy's global generator.
    solver.calls = [0, 0]
    draws = np.array([run_chain(solver, subchain_length, error_model) for _ in range(CHAINS)])
    kept = max((draws[:, int(fraction * draws.shape[1]) :] for fraction in [0.02, 0.05, 0.1, 0.25, 0.5]), key=min_ess)
    method = (
        f"sub-chains of {subchain_length}, error model {error_model}" if subchain_length else "adaptive random walk"
    )
    print(
        f"{name:5} {method:50} ESS per call {min_ess(kept) / solver.calls[FINE]:.3f}, "
        f"tail {min_ess(kept, 'tail') / solver.calls[FINE]:.3f}, "
        f"{solver.calls[FINE]} fine and {solver.calls[COARSE]} coarse calls, "
        f"theta[0] {kept[:, :, 0].mean():.3f} sd {kept[:, :, 0].std():.3f}",
        flush=True,
    )


def main(executable: str) -> None:
    for name in ["ode", "heat"]:
        solver = Solver(executable, name)
        measure_sampler(solver, name, 0, None)
        measure_sampler(solver, name, 10, None)
        measure_sampler(solver, name, 1, "state-dependent")
        for subchain_length in SUBCHAIN_LENGTHS:
            measure_sampler(solver, name, subchain_length, "state-independent")


if __name__ == "__main__":
    main(sys.argv[1])
