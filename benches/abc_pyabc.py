"""pyABC on the three problems of abc.rs: 1000 particles on one core, with the medians over some seeds.

Usage: python benches/abc_pyabc.py [SEEDS [PROBLEM ..]], with pyabc installed.
Every setting is pyABC's default, except that the tolerance is clamped at its target, so that the last
generation runs no more simulations than the target needs.
"""

import logging
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyabc

RNG = np.random.default_rng(0)


def normal(a: float, b: float) -> list[float]:
    values = RNG.normal(a, b, 50)
    return [values.mean(), values.std()]


def moving_average(a: float, b: float) -> list[float]:
    noise = RNG.standard_normal(102)
    series = noise[2:] + a * noise[1:-1] + b * noise[:-2]
    return [series[lag:] @ series[: 100 - lag] / 100 for lag in range(3)]


def epidemic(a: float, b: float) -> list[float]:
    susceptible, infected, peak, recovery = 990, 10, 10, -np.expm1(-b)
    for _ in range(30):
        new_infections = RNG.binomial(susceptible, -np.expm1(-a * infected / 1000))
        susceptible -= new_infections
        infected += new_infections - RNG.binomial(infected, recovery)
        peak = max(peak, infected)
    return [peak, 1000 - susceptible]


@dataclass
class Problem:
    simulate: Callable[[float, float], list[float]]
    bounds: dict[str, tuple[float, float]]
    observed: list[float]
    epsilon: float


PROBLEMS = [
    Problem(normal, {"a": (-10, 10), "b": (0, 10)}, [2.0, 1.5], 0.1),
    Problem(moving_average, {"a": (-2, 2), "b": (-1, 1)}, [1.4, 0.72, 0.2], 0.15),
    Problem(epidemic, {"a": (0, 3), "b": (0, 1)}, [300, 930], 10),
]


class ClampedMedianEpsilon(pyabc.MedianEpsilon):  # type: ignore[misc]
    def __call__(self, t: int) -> float:
        return max(1.0, float(super().__call__(t)))


def run_abc(problem: Problem, seed: int) -> list[float]:
    np.random.seed(seed)
    calls = 0

    def model(parameters: dict[str, float]) -> dict[str, object]:
        nonlocal calls
        calls += 1
        return {"y": np.array(problem.simulate(parameters["a"], parameters["b"])) / problem.epsilon}

    priors = {name: pyabc.RV("uniform", low, high - low) for name, (low, high) in problem.bounds.items()}
    abc = pyabc.ABCSMC(
        model,
        pyabc.Distribution(**priors),
        pyabc.PNormDistance(p=2),
        population_size=1000,
        eps=ClampedMedianEpsilon(),
        sampler=pyabc.SingleCoreSampler(),
    )
    start = time.perf_counter()
    abc.new("sqlite://", {"y": np.array(problem.observed) / problem.epsilon})
    history = abc.run(minimum_epsilon=1.0)
    seconds = time.perf_counter() - start
    draws, weights = history.get_distribution()
    return [
        calls,
        1 / np.sum(weights**2),
        seconds,
        draws["a"] @ weights,
        draws["b"] @ weights,
    ]


def main() -> None:
    logging.disable(logging.INFO)
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
    print("problem,simulations,ess,seconds,mean_a,mean_b")
    for problem in PROBLEMS:
        if sys.argv[2:] and problem.simulate.__name__ not in sys.argv[2:]:
            continue
        calls, ess, seconds, a, b = np.median([run_abc(problem, seed) for seed in seeds], axis=0)
        print(
            f"{problem.simulate.__name__},{calls:.0f},{ess:.0f},{seconds:.1f},{a:.3f},{b:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
