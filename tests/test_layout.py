import ast
import subprocess
import sys
from pathlib import Path

import pytest

import fastreg

PACKAGE = Path(fastreg.__file__).parent
# Imports point down this list. The small modules beside these folders lie under all of them.
LAYERS = [
    "cli",
    "plot",
    "advice",
    "estimators",
    "selection",
    "model",
    "solvers",
    "optim",
    "data",
    "kernels",
]
FILES = sorted(set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("__*__.py")))


def imported_modules(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def depth(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def test_imports_point_down_and_only_kernels_import_numba():
    for file in FILES:
        layer = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for module in imported_modules(file):
            top, _, rest = module.partition(".")
            assert top != "numba" or layer == "kernels", file
            assert top != "fastreg" or depth(rest.split(".")[0]) >= depth(layer), (file, module)


@pytest.mark.parametrize("name", fastreg.__all__)
def test_public_names_are_documented(name):
    assert getattr(fastreg, name).__doc__


def test_a_fit_imports_nothing_heavy():
    program = (
        "import sys, fastreg; fastreg.fit_path([[1.0], [2.0]], [1, 2]);"
        "print(*{'sklearn', 'pyarrow', 'matplotlib', 'pandas', 'rich'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert done.stdout.split() == []
