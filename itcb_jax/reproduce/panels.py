"""The report's figures share these finishing touches."""

from string import ascii_lowercase

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from itcb_jax.analysis.style import panels


def lettered_panels(rows: int, columns: int) -> tuple[Figure, list[Axes]]:
    figure, axes = panels(rows, columns)
    for ax, letter in zip(axes, ascii_lowercase, strict=False):
        ax.set_title(f"({letter})", loc="left", fontsize="medium")
    return figure, axes


def plain_ticks(ax: Axes) -> None:
    """Label a logarithmic axis that spans few decades with plain numbers."""
    bottom, top = ax.get_ylim()
    if bottom >= 1 and top <= 1e4:
        ax.yaxis.set_major_formatter(LogFormatter())
        ax.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.4)))
