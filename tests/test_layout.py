import ast
import re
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


def test_type_checkers_see_the_names_that_load_lazily():
    declared = set(imported_modules(PACKAGE / "__init__.py"))
    for name in dir(fastreg):
        assert f"{getattr(getattr(fastreg, name), '__module__', 'fastreg')}.{name}" in declared


def test_no_private_name_of_another_package_is_used():
    files = [*PACKAGE.rglob("*.py"), *Path(__file__).parents[1].glob("asv_benchmarks/**/*.py")]
    defined, used = {"_fields", "_replace", "_asdict", "_make"}, set()  # a named tuple's are public
    for node in (node for file in files for node in ast.walk(ast.parse(file.read_bytes()))):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            (defined if isinstance(node.ctx, ast.Store) else used).add(node.attr)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            used.update(".".join(names).split("."))
    assert {name for name in used - defined if re.match("_[^_]", name)} == set()


def test_a_fit_imports_nothing_heavy():
    program = (
        "import sys, fastreg; fastreg.fit_path([[1.0], [2.0]], [1, 2]);"
        "print(*{'sklearn', 'pyarrow', 'matplotlib', 'pandas', 'rich'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert done.stdout.split() == []
