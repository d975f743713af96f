import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import matplotlib
import pytest

import fastreg

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]
by_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names = {"__name__": "__main__"}
    for number, example in enumerate(examples(page), 1):
        exec(compile(example, f"{page.name}, example {number}", "exec"), names)


@by_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_docstring_examples():
    names = (found.name for found in pkgutil.walk_packages(fastreg.__path__, "fastreg."))
    results = [doctest.testmod(importlib.import_module(n)) for n in names if "__main__" not in n]
    assert sum(result.attempted for result in results) and not any(r.failed for r in results)
