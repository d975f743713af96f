"""``fastreg fit``: read files, choose alpha, and show and save the model."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from fastreg.cli.fitting import Fitting
from fastreg.cli.outputs import check_output
from fastreg.cli.summary import summarise
from fastreg.cli.terminal import Terminal
from fastreg.data.cluster import connect
from fastreg.data.dataset import Dataset
from fastreg.data.tables.errors import listing, show
from fastreg.data.tables.files import find_files
from fastreg.data.tables.scan import Scan, scan
from fastreg.model.file import class_name, save_model, to_json
from fastreg.model.model import CLASS_FAMILIES, Model
from fastreg.threads import thread_count


def run(options: Namespace, terminal: Terminal) -> None:
    """Fit the model that the options describe."""
    paths = find_files(options.files)
    check_output(options.out, paths)
    check_output(options.report, paths)
    with connect(options.scheduler) if options.scheduler else nullcontext():
        model = _fit_and_save(paths, options, terminal)
    if options.json:
        sys.stdout.write(to_json(model))
    else:
        terminal.show(*summarise(model))
    for what, path in ("model", options.out), ("report", options.report):
        if path:
            terminal.note(f"saved the {what} as {path}")


def _fit_and_save(paths: Sequence[str], options: Namespace, terminal: Terminal) -> Model:
    roles = ("weight", "offset", "ignore", "categorical", "missing", "encoding", "degree")
    source = scan(paths, options.target, **{name: getattr(options, name) for name in roles})
    data, family = open_data(replace(source, listener=terminal), options, terminal)
    fitting = Fitting(data, family, options, terminal)
    model = fitting.run()
    model = replace(model, details={"target": source.plan.target, **model.details})
    if options.out:
        save_model(model, options.out)
    if options.report:
        from fastreg.cli.report import write_report  # loads Matplotlib

        write_report(options.report, model, fitting, paths)
    return model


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
