"""``fastreg fit``: read files, choose alpha, and show and save the model."""

import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

import fastreg
from fastreg.cli.outputs import check_output
from fastreg.cli.summary import summarise
from fastreg.cli.terminal import Terminal
from fastreg.data.dataset import Dataset, InMemory
from fastreg.data.tables.errors import listing, show
from fastreg.data.tables.files import find_files
from fastreg.data.tables.scan import Scan, scan
from fastreg.model.file import class_name, save_model, to_json
from fastreg.model.model import CLASS_FAMILIES, Model
from fastreg.threads import thread_count

DEFAULT_FOLDS = 5


def run(options: Namespace, terminal: Terminal) -> None:
    """Fit the model that the options describe."""
    paths = find_files(options.files)
    check_output(options.out, paths)
    roles = ("weight", "offset", "ignore", "categorical", "missing", "encoding", "degree")
    source = scan(paths, options.target, **{name: getattr(options, name) for name in roles})
    data, family = open_data(replace(source, listener=terminal), options, terminal)
    model = fit_model(data, family, options, terminal)
    model = replace(model, details={"target": source.plan.target, **model.details})
    if options.out:
        save_model(model, options.out)
    if options.json:
        sys.stdout.write(to_json(model))
    else:
        terminal.show(*summarise(model))
    if options.out:
        terminal.note(f"saved the model as {options.out}")


def open_data(source: Scan, options: Namespace, terminal: Terminal) -> tuple[Dataset, str]:
    """The rows and the family, which follows the target's type unless it is given."""
    family = options.family
    classify = source.plan.has_classes if family is None else family in CLASS_FAMILIES
    data = source.open(classify, thread_count(options.jobs))
    if family is None and data.classes is not None:
        family = "binomial" if len(data.classes) <= 2 else "multinomial"
        labels = listing(show(class_name(label)) for label in data.classes)
        target = show(source.plan.target)
        terminal.note(f"the target {target} holds classes ({labels}), so the family is {family}")
    return data, family or "gaussian"


def fit_model(data: Dataset, family: str, options: Namespace, terminal: Terminal) -> Model:
    """The model at the given or the cross-validated alpha, with how it did in its details."""
    settings = {
        "family": family,
        "l1_ratio": options.l1_ratio,
        "convention": options.convention,
        "standardize": options.standardize,
        "n_jobs": options.jobs,
        # Rows that are streamed have a bar of their own.
        "progress": terminal.shows_progress and isinstance(data, InMemory),
    }
    if options.alpha is not None:
        settings["alphas"] = [options.alpha]
    details: dict[str, Any] = {}
    if options.alpha is not None and options.cv is None:
        path, k = fastreg.fit_path(data, **settings), 0
    else:
        folds = options.cv or DEFAULT_FOLDS
        shuffling = {} if folds == "loo" else {"shuffle": True, "random_state": options.seed}
        cv = fastreg.cv_path(data, cv=folds, **shuffling, **settings)
        path, alpha = cv.path, cv.alpha_min if options.rule == "min" else cv.alpha_1se
        k = int(np.flatnonzero(cv.alphas == alpha)[0])
        details = {"cv": folds, "cv_error": _finite(cv.mean[k]), "cv_se": _finite(cv.se[k])}
        if options.alpha is None:
            details["rule"] = options.rule
            if 0 < k == len(cv.alphas) - 1:
                terminal.note("the weakest penalty tried did best; --alpha can go lower")
    null_deviance = path.null_objective * (1 if options.convention == "mse" else 2)
    details |= {
        "train_error": max(0.0, float(null_deviance * (1 - path.deviance_ratio[k]))),
        "deviance_ratio": _finite(path.deviance_ratio[k]),
        "gap": _finite(path.gaps[k]),
        "converged": bool(path.converged[k]),
        "standardize": options.standardize,
    }
    if not isinstance(data, InMemory):
        details["passes"] = data.passes
    return replace(path.model(path.alphas[k]), details=details)


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
