"""Writes tests/distributions/references.json: `python scripts/distributions/references.py`.

Each point has the log density and the two log tails, from mpmath in 80 digits, with their derivatives in each
element of the parameters and then in the value. A derivative is null where there is none, as at a non-differentiable point or a bound.
The scale of each of those inputs is its own size, or the smallest parameter if it is 0.
"""

import json
from collections.abc import Iterator
from math import isfinite
from pathlib import Path
from typing import Any

from cases import CASES, EXTREME_TAIL_CASES, Case
from families import Family, Real, get_family
from mpmath import mp

STEP = mp.mpf(10) ** -28


def to_mpf(value: Any) -> Any:
    return [to_mpf(part) for part in value] if isinstance(value, list) else mp.mpf(value)


def to_json(value: Any) -> Any:
    """JSON has no infinities, so they are written as text."""
    if isinstance(value, list):
        return [to_json(part) for part in value]
    if value is None:
        return None
    return float(value) if isfinite(float(value)) else str(float(value))


def flatten(value: Any) -> list[Real]:
    return [element for part in value for element in flatten(part)] if isinstance(value, list) else [value]


def perturb_elements(value: Any, default_scale: Real) -> Iterator[tuple[Real, Any]]:
    """Yield, for each element, the finite-difference step and `value` with that element perturbed."""
    if not isinstance(value, list):
        step = STEP * (abs(value) or default_scale)
        yield step, value + step
        return
    for index, part in enumerate(value):
        for step, perturbed in perturb_elements(part, default_scale):
            yield step, [*value[:index], perturbed, *value[index + 1 :]]


def evaluate_logs(family: Family, inputs: list[Any]) -> list[Real]:
    *parameters, x = inputs
    return [
        mp.log(element)
        for element in (family.evaluate_density(x, *parameters), *(family.evaluate_tails(x, *parameters) or ()))
    ]


def evaluate_point(name: str, parameters: list[Any], x: Any) -> dict[str, Any]:
    family = get_family(name)
    inputs = to_mpf([*parameters, x])
    values = evaluate_logs(family, inputs)
    lower, upper = family.support(*inputs[:-1])
    interior = isinstance(x, list) or family.discrete or "censored" in name or lower < x < upper
    fixed = {index % len(parameters) for index in family.fixed}
    if family.discrete or isinstance(x, list) or "censored" in name:
        fixed.add(len(parameters))
    # A probability of 0 or 1, or a mode at a bound, has only a one-sided derivative.
    boundary_values = (0, 1) if family.discrete or name.startswith(("Mixture", "HiddenMarkov", "Triangular")) else ()
    default_scale = min(
        [abs(element) for element in flatten(inputs[:-1]) if element and mp.isfinite(element)], default=mp.one
    )
    scales = [abs(element) or default_scale for element in flatten(inputs)]
    derivatives: list[list[Real]] = []
    for index, value in enumerate(inputs):
        for old, (step, perturbed) in zip(flatten(value), perturb_elements(value, default_scale), strict=True):
            if index in fixed or not interior or mp.isinf(old) or old in boundary_values:
                derivatives.append([None] * len(values))
                continue
            after = evaluate_logs(family, [*inputs[:index], perturbed, *inputs[index + 1 :]])
            quotients = [(new - before) / step for new, before in zip(after, values, strict=True)]
            derivatives.append([derivative if isfinite(float(derivative)) else None for derivative in quotients])
    by_output = [list(row) for row in zip(*derivatives, strict=True)]
    return {"x": to_json(x), "logs": to_json(values), "slopes": to_json(by_output), "scales": to_json(scales)}


def serialize_case(case: Case) -> str:
    name, parameters, values = case
    points = [evaluate_point(name, parameters, x) for x in values]
    fields = {"name": name, "parameters": to_json(parameters), "points": points}
    return json.dumps(fields | ({"far": True} if case in EXTREME_TAIL_CASES else {}), separators=(",", ":"))


if __name__ == "__main__":
    lines = ",\n".join(serialize_case(case) for case in CASES + EXTREME_TAIL_CASES)
    (Path(__file__).parents[2] / "tests/distributions/references.json").write_text(f"[\n{lines}\n]\n")
