"""Legends that leave the plot in view.

A small one stands inside its axes. A large one goes below, if the figure is ours to enlarge. In a
user's figure it stands beside the axes, and names as many lines as there is room for.
"""

import textwrap
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import cbook
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from itcb_jax.analysis.repeats import evenly
from itcb_jax.analysis.style import literal

KEY_COLOUR = "0.35"
_MOST_INSIDE = 8
_MOST_AREA_INSIDE = 0.4
_MOST_AREA_IF_GROWABLE = 0.17  # Moving it costs such a figure's plot nothing.
_MOST_IN_ROOMY_TYPE = 20
_MOST_WIDTH_BESIDE = 0.45
_MOST_WIDTH_BELOW = 0.94  # Text's width varies a little with the resolution that it is saved at.
_LEAST_INCHES_BELOW = 6.4
_LOOK: dict[str, Any] = {"frameon": False, "fontsize": "small"}
_COMPACT = _LOOK | {"fontsize": "x-small", "labelspacing": 0.3, "columnspacing": 1}

_GROWABLE: weakref.WeakSet[FigureBase] = weakref.WeakSet()
_FULL_WIDTHS: weakref.WeakKeyDictionary[Axes, float] = weakref.WeakKeyDictionary()
"""The axes with a legend beside them, and the share of the figure's width that each had before."""


def allow_growth(figure: FigureBase) -> None:
    """Let a figure of constrained layout grow to hold one legend for all of its axes."""
    _GROWABLE.add(figure)


def add_key(ax: Axes, label: str, **style: Any) -> None:
    """One grey entry that explains a kind of line, whatever its colour."""
    if label not in ax.get_legend_handles_labels()[1]:
        ax.plot([], [], color=KEY_COLOUR, label=label, **style)


def is_inside(ax: Axes) -> bool:
    return ax.get_legend() is not None and ax not in _FULL_WIDTHS


def legend(ax: Axes) -> None:
    """Name the labelled lines, in place of any earlier legend."""
    if not (entries := _entries(ax)):
        return
    is_growable = ax.figure in _GROWABLE
    has_moved = ax in _FULL_WIDTHS or (is_growable and ax.figure.legends)
    if not has_moved and len(entries) <= _MOST_INSIDE and _place_inside(ax, entries):
        return
    if is_growable:
        _place_below(ax.figure)
    else:
        _place_beside(ax, entries)


def _is_key(entry: Any) -> bool:
    return isinstance(entry, Line2D) and not np.size(entry.get_xdata())


def _entries(ax: Axes) -> list[Any]:
    """Labelled artists, with keys last. Matplotlib would drop a name that starts with ``_``."""
    artists: list[Any] = [*ax.get_lines(), *ax.collections]
    named = (x for x in artists if not str(x.get_label()).startswith(("_child", "_nolegend")))
    return sorted(named, key=_is_key)


def _wrapped(entries: Iterable[Any], characters: int) -> list[str]:
    labels = (entry.get_label() for entry in entries)
    return [
        label
        if cbook.is_math_text(label)
        else literal(textwrap.fill(label.replace(r"\$", "$"), characters))
        for label in labels
    ]


def _place_inside(ax: Axes, entries: list[Any]) -> bool:
    """Returns whether it is small enough to stay."""
    # The best place is slow to find, and has no bearing on the size.
    box = ax.legend(entries, [x.get_label() for x in entries], loc="center", **_LOOK)
    shares = np.divide(box.get_window_extent().size, ax.bbox.size)
    box.set_loc("best")
    most = _MOST_AREA_IF_GROWABLE if ax.figure in _GROWABLE else _MOST_AREA_INSIDE
    return bool(shares.max() < 0.95 and shares.prod() < most)


def _place_below(part: Any) -> None:
    """One legend under all the axes of ``part``, a figure or a column of one."""
    figure = part.get_figure(root=True)
    parts = figure.subfigs or [figure]

    def legend_inches() -> float:
        heights = (box.get_window_extent().height for each in parts for box in each.legends)
        return float(max(heights, default=0) / figure.dpi)

    plot_inches = figure.get_figheight() - legend_inches()
    for box in filter(None, [*part.legends, *(ax.get_legend() for ax in part.axes)]):
        box.remove()
    figure.set_figwidth(max(figure.get_figwidth(), _LEAST_INCHES_BELOW * len(parts)))
    # Panels repeat one another's lines.
    distinct = {
        (x.get_label(), str(x.get_color()) if isinstance(x, Line2D) else ""): x
        for ax in part.axes
        for x in _entries(ax)
    }
    entries = sorted(distinct.values(), key=_is_key)

    labels = _wrapped(entries, 60)
    look = _LOOK if len(entries) <= _MOST_IN_ROOMY_TYPE else _COMPACT
    trial = part.legend(entries, labels, **look)
    columns, scale = _columns_and_scale(
        trial, _MOST_WIDTH_BELOW * part.bbox.width, plot_inches * figure.dpi
    )
    trial.remove()
    part.legend(entries, labels, loc="outside lower center", ncols=columns, **look)
    figure.set_size_inches(scale * figure.get_figwidth(), scale * plot_inches + legend_inches())


def _columns_and_scale(column: Legend, width: float, height: float) -> tuple[int, float]:
    """How to divide a legend of one column, and how much to enlarge a plot of that size in pixels.

    It takes as many columns as fit, and then more, until it is lower than the enlarged plot.
    """
    whole = column.get_window_extent()
    texts = np.array([text.get_window_extent().width for text in column.get_texts()])
    gap = column.columnspacing * column.prop.get_size_in_points() * column.figure.dpi / 72
    columns, scale = 1, max(1, (whole.width + gap) / width)
    for more in range(2, len(texts) + 1):
        widest = np.array([part.max() for part in np.array_split(texts, more)])
        needed = (widest + whole.width - texts.max() + gap).sum() / width
        if needed > scale and whole.height / columns <= 0.8 * scale * height:
            break
        columns, scale = more, max(scale, needed)
    return columns, float(scale)


def _place_beside(ax: Axes, entries: list[Any]) -> None:
    position = ax.get_position(original=True)
    full_width = _FULL_WIDTHS.setdefault(ax, position.width)
    figure: Any = ax.get_figure(root=True)
    room = _MOST_WIDTH_BESIDE * full_width * ax.figure.bbox.width
    characters = max(12, int(16 * room / figure.dpi) - 6)  # 16 to the inch, less the line's sample
    lines = [x for x in entries if not _is_key(x)]
    count = len(lines)
    while True:
        spread = evenly(len(lines), count)
        shown = [*(lines[index] for index in spread), *entries[len(lines) :]]
        box = ax.legend(
            shown,
            _wrapped(shown, characters),
            title=f"{count} of {len(lines)} lines" if count < len(lines) else None,
            title_fontsize="x-small",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            **_COMPACT,
        )
        width, height = box.get_window_extent().size
        if height <= ax.bbox.height or count <= 2:
            break
        count = max(2, int(count * ax.bbox.height / height))
    if figure.get_layout_engine() is None:
        narrowed = full_width - min(width, room) / ax.figure.bbox.width
        ax.set_position((position.x0, position.y0, narrowed, position.height))
        ax.set_in_layout(True)  # Setting a position turns this off.
