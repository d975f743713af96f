"""Measure how often `recommend` and `diagnose` are right on planted problems."""

import argparse
from collections import Counter

from tests.advice import planted


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="scripts/advice-rates", description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="problems of each kind (20)")
    parser.add_argument("--first", type=int, default=1000, help="the first seed (1000)")
    parser.add_argument("--only", default="", help="only the lines that would contain this")
    options = parser.parse_args(arguments)
    seeds = range(options.first, options.first + options.seeds)
    for family in planted.FAMILIES:
        for function, answer, kinds in [
            ("recommend", planted.recommended, planted.truths(family)),
            ("diagnose", planted.diagnosed, planted.FAULTS),
        ]:
            for kind in kinds:
                if options.only in (name := f"{function}, {family}: {kind}"):
                    print(f"{name:52}", tally(answer(family, kind, s) for s in seeds), flush=True)


def tally(answers):
    """Words such as "38 of 40; lasso 2", from pairs of an answer and the right ones."""
    answers = list(answers)
    wrong = Counter(given for given, right in answers if given not in right)
    misses = (f"{given} {count}" for given, count in wrong.items())
    return "; ".join([f"{len(answers) - wrong.total()} of {len(answers)}", *misses])


if __name__ == "__main__":
    main()
