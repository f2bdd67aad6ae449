"""Checks that the library's imports are one-way. Run it from the repository's root.

Within each parent in LAYERS, a module may import only from earlier layers. Elsewhere, sibling
modules must not import each other in a cycle. The check is textual: it reads `crate::` and
`super::` paths outside tests, and follows the re-exports of each `mod.rs`.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

# Each string is a layer. Modules of one layer may import each other, but not in a cycle.
LAYERS: dict[Module, list[str]] = {
    (): [
        "error",
        "math runtime",
        "ir",
        "expr",
        "exec trace",
        "transform stats",
        "dist",
        "model",
        "lower",
        "infer plot",
        "prelude manual",
    ],
    ("infer",): [
        (
            "black_box_usage density gaussian options output progress progress_counter "
            "trace_variables unconstrained weights"
        ),
        "optimize kernel",
        "adapt jumps mode_search population regions",
        "kernels",
        "abc laplace map mcmc predict smc",
        "api calibration",
    ],
}
# An operation holds the graph of a `scan` or `ode` body, which holds operations.
RECURSIVE_MODULES: set[Module] = {("ir",)}


def read_sources() -> dict[Module, str]:
    """Returns the text of each module, without comments and tests."""
    sources = {}
    for path in Path("src").rglob("*.rs"):
        parts = path.with_suffix("").parts[1:]
        if "tests" not in parts:
            text = re.sub(r"//.*", "", path.read_text())
            module = parts[:-1] if parts[-1] in ("mod", "lib") else parts
            sources[module] = re.split(
                r"#\[cfg\(test\)\]\s*(?:pub\(crate\) )?mod \w+ \{", text
            )[0]
    return sources


def expand_paths(text: str, root_pattern: str) -> Iterator[Module]:
    """Yields each path that starts with `root_pattern`, with its `{..}` group expanded."""
    for path, group in re.findall(
        rf"({root_pattern}(?:\w+::)*\w*)(\{{[^;]*\}})?", text
    ):
        prefix = tuple(part for part in path.split("::") if part)
        for name in re.findall(r"[{,]\s*(\w+)", group) or [""]:
            yield (*prefix, name) if name else prefix


def resolve_reexports(path: Module, sources: dict[Module, str]) -> Module:
    """Returns the module that defines the item at `path`."""
    module = path
    while module not in sources:
        module = module[:-1]
    name = path[len(module) : len(module) + 1]
    for reexport in expand_paths(sources[module], r"(?<=use )\w+::"):
        if reexport[-1:] == name and (*module, reexport[0]) in sources:
            return resolve_reexports((*module, *reexport), sources)
    return module


def list_imports(module: Module, sources: dict[Module, str]) -> Iterator[Module]:
    for path in expand_paths(sources[module], r"\b(?:crate|super)::"):
        parent_count = path.count("super")
        absolute = (
            module[:-parent_count] + path[parent_count:] if parent_count else path[1:]
        )
        yield resolve_reexports(absolute, sources)


def find_layer(parent: Module, name: str) -> int | None:
    layers = enumerate(LAYERS[parent])
    return next((index for index, layer in layers if name in layer.split()), None)


def list_violations(sources: dict[Module, str]) -> Iterator[str]:
    graphs: dict[Module, dict[str, set[str]]] = {}
    for module in sources:
        if (
            module
            and module[:-1] in LAYERS
            and find_layer(module[:-1], module[-1]) is None
        ):
            yield f"{'::'.join(module)} is in no layer"
        for imported in list_imports(module, sources):
            pairs = enumerate(zip(module, imported, strict=False))
            depth = next(
                (index for index, (ours, theirs) in pairs if ours != theirs), None
            )
            if depth is None:
                continue
            parent, ours, theirs = module[:depth], module[depth], imported[depth]
            graphs.setdefault(parent, {}).setdefault(ours, set()).add(theirs)
            if parent in LAYERS and (find_layer(parent, theirs) or 0) > (
                find_layer(parent, ours) or 0
            ):
                yield f"{'::'.join(module)} imports {'::'.join(imported)}, of a later layer"
    for parent, graph in graphs.items():
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            if parent not in RECURSIVE_MODULES:
                yield f"import cycle in {'::'.join(parent) or 'the crate'}: {' <- '.join(error.args[1])}"


def main() -> int:
    sources = read_sources()
    violations = sorted(set(list_violations(sources)))
    print(
        *violations, f"{len(sources)} modules, {len(violations)} violations", sep="\n"
    )
    return int(bool(violations))


if __name__ == "__main__":
    sys.exit(main())
