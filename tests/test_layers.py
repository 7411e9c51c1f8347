"""Each layer imports only those before it, and only the runtime uses pyopencl."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "clarray"
LAYERS = [
    "_rounding",
    "_dtypes",
    "_layout",
    "_ops",
    "_quantization",
    "_target",
    "_runtime",
    "_codegen",
    "_engine",
    "_core",
]
LAYERS += ["_routines", "_compiling"]
PURE = ["_codegen", *(f"_engine/{name}" for name in ("graph", "group", "fusion", "lowering"))]
FILES = sorted(str(path.relative_to(PACKAGE).with_suffix("")) for path in PACKAGE.rglob("*.py"))


def imported_by(name):
    """Each module that a file imports, leaving out those only for annotations."""
    tree = ast.parse((PACKAGE / f"{name}.py").read_text("utf-8"))
    tree.body = [node for node in tree.body if not isinstance(node, ast.If)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def rank(layer):
    return LAYERS.index(layer) if layer in LAYERS else len(LAYERS)


@pytest.mark.parametrize("name", FILES)
def test_imports_point_down(name):
    layer = Path(name).parts[0]
    for module in imported_by(name):
        package, *rest = module.split(".")
        if package == "clarray":
            assert rank(rest[0]) <= rank(layer), module
            assert rest[0] != "_runtime" or not name.startswith(tuple(PURE)), module
        assert package != "pyopencl" or layer == "_runtime", module
