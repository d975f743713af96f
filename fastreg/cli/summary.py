"""A fitted model, laid out for reading."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from fastreg.cli.terminal import printable
from fastreg.data.tables.errors import counted, listing
from fastreg.model.file import class_name
from fastreg.model.model import Model

MAX_TERMS_SHOWN = 60
MAX_CLASSES_SHOWN = 8


def summarise(model: Model) -> list[Any]:
    """A heading, the facts of the fit and the coefficients, for `Terminal.show`."""
    penalty = {1: "Lasso", 0: "Ridge"}.get(
        model.l1_ratio, f"Elastic net (l1 ratio {model.l1_ratio:g})"
    )  # type: ignore[call-overload]
    family = "" if model.family == "gaussian" else f", {model.family},"
    size = f"{counted(model.rows, 'row')}, {counted(len(model.feature_names), 'term')}"
    title = f"{penalty}{family} for {model.details['target']}: {size}"
    return [heading(title), "", facts(_facts(model)), "", *_coefficients(model)]


def heading(text: str) -> Text:
    """The first line of a result."""
    return Text(printable(text), style="bold")


def facts(pairs: Iterable[tuple[str, str]]) -> Table:
    """Names, each with its value beside it."""
    grid = Table.grid(padding=(0, 2), pad_edge=True)
    grid.add_column(style="cyan", no_wrap=True)
    for name, value in pairs:
        grid.add_row(name, Text(printable(value)))
    return grid


def number_table(titles: Sequence[str], rows: Iterable[tuple[str, Sequence[float]]]) -> Table:
    """Labelled rows of numbers, with each column lined up at the decimal point."""
    labels, values = zip(*rows, strict=True)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 2))
    for title in titles:
        table.add_column(Text(printable(title)), overflow="fold")
    columns = [_aligned(column) for column in zip(*values, strict=True)]
    for label, *cells in zip(labels, *columns, strict=True):
        table.add_row(Text(printable(label)), *cells)
    return table


def _aligned(values: Iterable[float]) -> list[str]:
    parts = [f"{value + 0.0:.6g}".partition(".") for value in values]
    width = max(len(whole) for whole, _, _ in parts)
    return [whole.rjust(width) + point + rest for whole, point, rest in parts]


def _facts(model: Model) -> Iterable[tuple[str, str]]:
    details, squares = model.details, model.family == "gaussian"

    def error(value: float, spread: str = "") -> str:
        if squares:
            return f"MSE {value:.5g}{spread}, RMSE {math.sqrt(max(value, 0)):.5g}"
        return f"deviance {value:.5g}{spread}"

    folds = "leave-one-out" if details.get("cv") == "loo" else f"{details.get('cv')}-fold"
    how = {
        None: "as given",
        "min": f"the least error in {folds} cross-validation",
        "1se": f"the largest within one standard error of the best in {folds} cross-validation",
    }
    yield "alpha", f"{model.alpha:.6g}, {how[details.get('rule')]}"
    if details.get("cv_error") is not None:
        spread = "" if details["cv_se"] is None else f" ± {details['cv_se']:.2g}"
        yield "validation error", error(details["cv_error"], spread)
    share = "R²" if squares else "share explained"
    yield (
        "training error",
        f"{error(details['train_error'])}, {share} {details['deviance_ratio']:.4f}",
    )
    gap = "no bound" if details["gap"] is None else f"{details['gap']:.1e}"
    yield "duality gap", f"{gap}, {'converged' if details['converged'] else 'NOT converged'}"
    if "passes" in details:
        yield "passes", f"{details['passes']:,} over the rows, in blocks"


def _coefficients(model: Model) -> list[Any]:
    labels, coef = model.feature_names, np.atleast_2d(model.coef)
    classes = [] if model.classes is None else [class_name(label) for label in model.classes]
    titles = classes[:MAX_CLASSES_SHOWN] or ["coefficient"]
    if model.family == "binomial":
        titles = [f"log odds of {classes[1]}"]
    used, unused = np.flatnonzero(coef.any(axis=0)), np.flatnonzero(~coef.any(axis=0))
    rows = [("(intercept)", np.atleast_1d(model.intercept)[: len(titles)].tolist())]
    rows += [(labels[j], coef[: len(titles), j].tolist()) for j in used[:MAX_TERMS_SHOWN]]
    remarks = [
        f"{len(every) - most:,} more {what} are in the model that --out and --json give."
        for what, every, most in (
            ("terms", used, MAX_TERMS_SHOWN),
            ("classes", classes, MAX_CLASSES_SHOWN),
        )
        if len(every) > most
    ]
    if len(unused):
        remarks.append(f"Set to zero ({len(unused):,}): {listing(labels[j] for j in unused)}")
    spaced = [""] * bool(remarks) + [Text(printable(remark)) for remark in remarks]
    return [number_table(["term", *titles], rows), *spaced]
