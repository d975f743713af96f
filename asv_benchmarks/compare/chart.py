"""The table of ratios as a picture."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from .report import Report, fastest_peer, ratio

FASTER, SLOWER, INK = "#2a6fb0", "#c8553d", "#333333"


def draw(report: Report, file: Path) -> None:
    """One bar for each workload that has a ratio, from 1× on a log scale."""
    results = [result for result in report.results if ratio(result)]
    ratios = [ratio(result) for result in results]
    figure = Figure(figsize=(8, 1.3 + 0.28 * len(results)), layout="constrained")
    ax = figure.subplots()
    rows = range(len(results))
    colours = [FASTER if value >= 1 else SLOWER for value in ratios]
    ax.barh(rows, [value - 1 for value in ratios], left=1, height=0.65, color=colours)
    for row, result, value in zip(rows, results, ratios, strict=True):
        label = f"{value:.{(value < 1) + (value < 10)}f}× {fastest_peer(result)}"
        ax.annotate(label, (max(value, 1), row), (4, 0), textcoords="offset points", va="center")
    ax.axvline(1, color=INK, linewidth=0.8)
    ax.set(xscale="log", xlim=(min([1, *ratios]) / 1.2, max([1, *ratios]) * 3))
    ax.set(ylim=(len(results) - 0.4, -0.6), xlabel=report.machine)
    ax.set_title("Speed of fastreg over the fastest peer, at equal accuracy", loc="left")
    ax.set_yticks(rows, [result.name for result in results])
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.tick_params(which="both", length=0)
    ax.grid(axis="x", color="#e4e4e4")
    ax.set_axisbelow(True)
    ax.spines[:].set_visible(False)
    figure.savefig(file, dpi=150)
