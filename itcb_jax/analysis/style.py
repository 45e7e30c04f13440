"""How figures look and are saved. Nothing here touches pyplot's global state."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from itcb_jax.sweeps.files import write_atomically

COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
"""Okabe and Ito's palette for colour-blind readers, without its faint yellow."""
_DASHES = "-", "--", "-.", ":"
PANEL_INCHES = 3.8, 2.9
DOTS_PER_INCH = 160


def line_style(index: int) -> dict[str, Any]:
    """Keywords for ``Axes.plot`` that tell 28 lines apart."""
    turn, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[turn % len(_DASHES)], "linewidth": 1.5}


def literal(text: object) -> str:
    """Text that Matplotlib draws as it is, instead of reading it as mathematics."""
    return str(text).replace("$", r"\$")


def panels(rows: int = 1, columns: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row."""
    figure = Figure((PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25, linewidth=0.5)
    return figure, axes


def axes_or_current(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.gca()


def legend(ax: Axes) -> None:
    """Lists every labelled line. Matplotlib's own would drop a name that starts with ``_``."""
    artists: Sequence[Any] = [*ax.get_lines(), *ax.collections]
    named = [x for x in artists if not str(x.get_label()).startswith(("_child", "_nolegend"))]
    if named:
        ax.legend(named, [x.get_label() for x in named], frameon=False, fontsize="small")


def rendered(figure: Figure, suffix: str) -> bytes:
    content = io.BytesIO()
    # Journals refuse Matplotlib's default Type 3 fonts.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(content, format=suffix, dpi=DOTS_PER_INCH)
    return content.getvalue()


def save_figure(figure: Figure, folder: Path, name: str) -> bytes:
    """Write ``name.pdf`` and ``name.png``, and return the PNG. ``name`` must not be users' text."""
    # Laying out is most of the cost, and each format would do it again.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine("none")
    for suffix in "pdf", "png":
        write_atomically(folder / f"{name}.{suffix}", content := rendered(figure, suffix))
    return content
