"""Measure how often `recommend` and `diagnose` are right on planted problems."""

import argparse
from functools import partial

from tests.advice import planted

FAMILIES = ("gaussian", "binomial", "poisson")


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="scripts/advice-rates", description=__doc__)
    parser.add_argument("--seeds", type=int, default=40, help="problems of each kind (40)")
    parser.add_argument("--first", type=int, default=1000, help="the first seed (1000)")
    parser.add_argument("--only", default="", help="only the kinds whose names contain this")
    options = parser.parse_args(arguments)
    trials = {
        f"recommend, {family}: {kind}": partial(planted.recommends_rightly, family, kind)
        for family in FAMILIES
        for kind in planted.truths(family)
    } | {
        f"diagnose, {verdict}: {kind}": partial(planted.diagnoses_rightly, kind)
        for kind, (verdict, *_) in planted.MODELS.items()
    }
    for name, is_right in trials.items():
        if options.only in name:
            right = sum(map(is_right, range(options.first, options.first + options.seeds)))
            print(f"{name:52} {right} of {options.seeds}", flush=True)


if __name__ == "__main__":
    main()
