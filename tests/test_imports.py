"""Imports run one way, also inside functions and under TYPE_CHECKING."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "errors",
    "settings",
    "sizing",
    "utils",
    "geometry",
    "kernels",
    "grid",
    "networks",
    "render",
    "priors",
    "training",
    "capture",
    "sources",
    "export",
    "data",
    "viewing",
    "field",
    "model",
    "host",
    "method_configs",
    "evaluation",
    "demo",
    "diagnostics",
    "cli",
]
"""The folders and files of adele_ns. Each imports only those before it."""


def named_in(source: str, package: str) -> set[str]:
    """The dotted names that a file of `package` imports: `from a import b` gives a.b."""
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = [package.rsplit(".", node.level - 1)[0]] if node.level else []
            names |= {".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names}
    return names


@pytest.fixture(scope="module")
def imports() -> dict[str, set[str]]:
    """For each module of the product, the modules of the product and the outside names that it imports."""
    names = {}
    for path in [*ROOT.glob("adele_ns/**/*.py"), *ROOT.glob("method_configs/*.py")]:
        package = ".".join(["adele_ns", *path.parent.relative_to(ROOT).parts]).replace(".adele_ns", "")
        names[f"{package}.{path.stem}".removesuffix(".__init__")] = named_in(path.read_text(), package)
    assert "adele_ns.cli" in names

    def module_of(name: str) -> str:
        return name if name in names or not name.startswith("adele_ns.") else name.rpartition(".")[0]

    return {module: set(map(module_of, found)) for module, found in names.items()}


def test_late_conditional_and_relative_imports_are_seen():
    source = "def f():\n import a.b as c\nif TYPE_CHECKING:\n from d import e\nfrom . import g\nfrom ..h import i"
    assert named_in(source, "top.sub") == {"a.b", "d.e", "top.sub.g", "top.h.i"}


def test_each_layer_imports_only_those_before_it(imports):
    layers = {module: module.split(".")[1] for module in imports if module != "adele_ns"}
    assert set(layers.values()) == set(LAYERS)
    place = {"adele_ns": -1} | {module: LAYERS.index(layer) for module, layer in layers.items()}
    upward = [
        f"{module} imports {name}"
        for module, names in imports.items()
        for name in names & place.keys()
        if place[name] > place[module]
    ]
    assert not upward, "\n".join(sorted(upward))


def test_no_modules_form_a_circle(imports):
    TopologicalSorter(imports).prepare()  # raises a CycleError that names the circle


def test_the_product_imports_no_mocks(imports):
    assert not [module for module, names in imports.items() if any(name.startswith("unittest") for name in names)]
