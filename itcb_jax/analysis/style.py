"""How figures look and are rendered."""

import io
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure, FigureBase

COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
"""Okabe and Ito's palette for colour-blind readers, without its faint yellow."""
_DASHES = "-", "--", "-.", ":"
_MARKERS = "o", "s", "^", "D"
DISTINCT_LINES = len(COLOURS) * len(_DASHES)
PANEL_INCHES = 3.8, 2.9
DOTS_PER_INCH = 160


def line_style(index: int, count: int = 1) -> dict[str, Any]:
    """Keywords for ``Axes.plot``, for one of ``count`` lines.

    The palette and its dashes tell 28 lines apart. More follow a scale of colour, in their order.
    """
    if count > DISTINCT_LINES:
        shade = to_hex(matplotlib.colormaps["viridis"](0.92 * index / (count - 1)))
        return {"color": shade, "linestyle": _DASHES[index % len(_DASHES)], "linewidth": 1.0}
    turn, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _DASHES[turn % len(_DASHES)], "linewidth": 1.5}


def spread_on_log_axis(periods: np.ndarray, count: int) -> list[int]:
    """The indices of up to ``count`` periods, from the first to the last, for markers."""
    wanted = np.geomspace(periods.min(), periods.max(), count)
    return np.unique(np.abs(np.log(periods[:, None] / wanted)).argmin(0)).tolist()


def marker_of(style: dict[str, Any]) -> str:
    """Tells lines of one colour apart where their dashes do not show."""
    return _MARKERS[_DASHES.index(style["linestyle"])]


def band_style(colour: str, count: int) -> dict[str, Any]:
    """Keywords for ``Axes.fill_between``. The more bands there are, the fainter each is."""
    return {"color": colour, "alpha": min(0.2, max(1.5 / count, 0.04)), "linewidth": 0}


def literal(text: object) -> str:
    """Text that Matplotlib draws as it is, instead of reading it as mathematics."""
    return str(text).replace("$", r"\$")


def blank_figure(rows: int, columns: int) -> Figure:
    """A figure with room for so many panels, which pyplot does not know of."""
    return Figure((PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows), layout="constrained")


def add_panels(figure: FigureBase, rows: int, columns: int) -> list[Axes]:
    axes = list(figure.subplots(rows, columns, squeeze=False).flat)
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25, linewidth=0.5)
    return axes


def panels(rows: int = 1, columns: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row."""
    figure = blank_figure(rows, columns)
    return figure, add_panels(figure, rows, columns)


def rendered(figure: Figure, suffix: str) -> bytes:
    content = io.BytesIO()
    # Journals refuse Matplotlib's default Type 3 fonts.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(content, format=suffix, dpi=DOTS_PER_INCH)
    return content.getvalue()


def figure_files(figure: Figure, name: str) -> dict[str, bytes]:
    """The contents of ``name.pdf`` and ``name.png``. ``name`` must not be users' text."""
    # Laying out is most of the cost, and each format would do it again.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine("none")
    return {f"{name}.{suffix}": rendered(figure, suffix) for suffix in ("pdf", "png")}
