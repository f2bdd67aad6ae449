"""Write a corpus of eight further posteriors: simulated data, a Stan model, and a reference from a long Stan run.

    python benches/corpus/further.py DIRECTORY [CASE...]

Time it like the main corpus: cargo bench --bench corpus -- DIRECTORY. Needs Python 3.12 and requirements.txt.
"""

import json
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import stanli
from arviz_stats.base import array_stats

Data = dict[str, Any]
Rng = np.random.Generator
MODELS = Path(__file__).parent / "models"


def simulate_design(rng: Rng, rows: int, columns: int) -> Data:
    """Simulate predictors with pairwise correlation 0.3."""
    return {"N": rows, "K": columns, "X": rng.normal(size=(rows, columns)) + 0.65 * rng.normal(size=(rows, 1))}


def robust(rng: Rng) -> Data:
    data = simulate_design(rng, 1000, 8)
    return data | {"y": 1 + data["X"] @ rng.normal(size=8) + 1.5 * rng.standard_t(4, 1000)}


def overdispersed(rng: Rng) -> Data:
    data = simulate_design(rng, 1000, 6)
    return data | {"y": rng.poisson(np.exp(1.5 + data["X"] @ rng.normal(0, 0.3, 6)) * rng.gamma(3, 1 / 3, 1000))}


def ordinal(rng: Rng) -> Data:
    data = simulate_design(rng, 1000, 5)
    latent = data["X"] @ rng.normal(0, 0.7, 5) + rng.logistic(size=1000)
    return data | {"C": 4, "y": 1 + np.searchsorted([-2, -0.5, 0.5, 2], latent)}


def multinomial(rng: Rng) -> Data:
    data = simulate_design(rng, 600, 4)
    return data | {"C": 4, "y": 1 + (data["X"] @ rng.normal(size=(4, 4)) + rng.gumbel(size=(600, 4))).argmax(axis=1)}


def crossed(rng: Rng) -> Data:
    row, column = rng.integers(60, size=1500), rng.integers(25, size=1500)
    y = 2 + rng.normal(0, 0.8, 60)[row] + rng.normal(0, 0.5, 25)[column] + rng.normal(size=1500)
    return {"N": 1500, "I": 60, "J": 25, "row": row + 1, "column": column + 1, "y": y}


def slopes(rng: Rng) -> Data:
    group, x = np.repeat(np.arange(40), 12), rng.normal(size=480)
    effects = rng.multivariate_normal([3, -1], [[1, -0.3], [-0.3, 0.25]], 40)[group]
    y = effects[:, 0] + effects[:, 1] * x + rng.normal(0, 0.7, 480)
    return {"N": 480, "J": 40, "group": group + 1, "x": x, "y": y}


def state_space(rng: Rng) -> Data:
    level = np.convolve(rng.normal(0, 0.3, 200), 0.9 ** np.arange(200))[:200]
    return {"N": 200, "y": level + rng.normal(0, 0.6, 200)}


def marginal_gp(rng: Rng) -> Data:
    x = np.sort(rng.uniform(0, 10, 200))
    return {"N": 200, "x": x, "y": np.sin(2 * x) + 0.5 * np.cos(0.7 * x) + rng.normal(0, 0.3, 200)}


CASES: list[Callable[[Rng], Data]] = [
    robust,
    overdispersed,
    ordinal,
    multinomial,
    crossed,
    slopes,
    state_space,
    marginal_gp,
]


def to_priory_name(stan_name: str) -> str:
    """Convert a Stan element name, with 1-based indices, to priory's 0-based name."""
    name, *indices = re.findall(r"\w+", stan_name)
    return f"{name}[{', '.join(str(int(index) - 1) for index in indices)}]" if indices else str(name)


def compute_reference(directory: Path, draws: int) -> Data:
    model = stanli.Model(stan_file=str(directory / "model.stan"), data=directory / "data.json")
    fit = model.sample(chains=4, parallel_chains=2, seed=1, warmup=min(draws, 1000), samples=draws, refresh=0)
    parameters = {}
    for name in model.constrained_names:
        values = np.asarray(fit.draws(name))
        errors = {
            f"mcse_{statistic}": float(array_stats.mcse(values, method=statistic)) for statistic in ("mean", "sd")
        }
        parameters[to_priory_name(name)] = {"mean": values.mean(), "sd": values.std(ddof=1)} | errors
    return {"source": f"Stan, 4 x {draws} draws", "parameters": parameters}


def main() -> None:
    for case_index, simulate in enumerate(CASES):
        name = simulate.__name__
        if sys.argv[2:] and name not in sys.argv[2:]:
            continue
        directory = Path(sys.argv[1]) / name
        directory.mkdir(parents=True, exist_ok=True)
        for extension in ("rs", "stan"):
            shutil.copy(MODELS / f"{name}.{extension}", directory / f"model.{extension}")
        data = {key: np.asarray(value).tolist() for key, value in simulate(np.random.default_rng(case_index)).items()}
        (directory / "data.json").write_text(json.dumps(data))
        (directory / "reference.json").write_text(
            json.dumps(compute_reference(directory, 500 if simulate is marginal_gp else 4000))
        )


if __name__ == "__main__":
    main()
