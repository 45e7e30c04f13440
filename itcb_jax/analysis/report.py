"""A sweep's figures, tables and page."""

import itertools
import json
import math
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from itcb_jax.analysis.legends import allow_growth
from itcb_jax.analysis.outputs import write_outputs
from itcb_jax.analysis.page import rendered_page
from itcb_jax.analysis.plots import cells, plot_curves, plot_final
from itcb_jax.analysis.style import add_panels, blank_figure, figure_files, literal, panels
from itcb_jax.analysis.tables import difference_table, final_table, quantities

PAGE = "report.html"
MOST_PANELS = 12
_COLUMNS = 3


def _grid(data: xr.DataArray) -> list[Hashable]:
    return [dim for dim in data.dims if dim not in ("agent", "seed", "period")]


def _faceted(
    data: xr.DataArray, dims: Sequence[Hashable], plot: Callable[..., Any]
) -> tuple[Figure, str]:
    """A panel for each combination of ``dims``, and a remark if some are left out."""
    shown, total = (
        list(itertools.islice(cells(data, dims), MOST_PANELS)),
        math.prod(data.sizes[d] for d in dims),
    )
    figure, axes = panels(-(-len(shown) // _COLUMNS), min(len(shown), _COLUMNS))
    allow_growth(figure)
    for ax, (label, cell) in zip(axes, shown, strict=False):
        plot(cell, ax=ax).set_title(literal(label), fontsize="medium")
    for ax in axes[len(shown) :]:
        ax.remove()
    return figure, f" These are the first {len(shown)} of {total} panels." if total > len(
        shown
    ) else ""


def _figures(data: xr.DataArray) -> Iterator[tuple[str, str, Figure]]:
    """File names, captions and figures. An axis's name is the user's text, so files number them."""
    grid = _grid(data)
    figure, remark = _faceted(data, grid, plot_curves)
    yield f"{data.name}", f"Mean {data.name}, with pointwise 95% intervals.{remark}", figure
    for number, axis in enumerate(grid, 1):
        others = [dim for dim in grid if dim != axis]
        figure, remark = _faceted(data, others, partial(plot_final, over=str(axis)))
        caption = f"Final {data.name} against {axis}, with 95% intervals.{remark}"
        yield f"{data.name}-axis{number}", caption, figure


def overview(experiments: Mapping[str, xr.Dataset]) -> Figure:
    """A column for each experiment, and a row for each of its first two quantities."""
    rows = min(2, max(len(results) for results in experiments.values()))
    figure = blank_figure(rows, len(experiments))
    # Experiments have different agents, so each column is a subfigure with a legend of its own.
    columns = figure.subfigures(1, len(experiments), squeeze=False).flat
    for column, (title, results) in zip(columns, experiments.items(), strict=True):
        allow_growth(column)
        for ax, name in zip(add_panels(column, rows, 1), quantities(results), strict=False):
            data, grid = results[name], _grid(results[name])
            label, cell = next(cells(data, grid[1:]))
            plot = partial(plot_final, over=str(grid[0])) if grid else plot_curves
            plot(cell, ax=ax).set_title(
                literal(f"{title}\nat {label}" if label else title), fontsize="medium", wrap=True
            )
    return figure


def notes(results: xr.Dataset) -> list[str]:
    """What a reader must know before quoting these results."""
    found = []
    if not results.attrs["complete"]:
        found.append("This sweep is unfinished: each mean is over the seeds that are there.")
    if not results.attrs["world_is_prior"]:
        found.append(
            "The world is not the agents' prior, so regret is not Bayesian regret, and the "
            "recorded information does not estimate a mutual information."
        )
    for agent, caveats in json.loads(results.attrs["experiment"])["caveats"].items():
        found += [f"Agent {agent} has no guarantee here. {caveat}." for caveat in caveats]
    return found


def report_files(results: xr.Dataset, folder: Path, title: str) -> dict[Path, bytes]:
    """What :func:`write_report` writes, by path."""
    if not isinstance(results, xr.Dataset) or "experiment" not in results.attrs:
        raise ValueError("results must be the dataset that itcb.sweep or itcb.load returned")
    names, finals = quantities(results), final_table(results)
    if unsafe := [name for name in names if not name.isidentifier()]:
        raise ValueError(
            f"files are named after quantities, so rename {unsafe[0]!r} to letters, digits and _"
        )
    files = {"table.tex": finals.latex().encode()}
    figures = []
    for quantity in names:
        for name, caption, figure in _figures(results[quantity]):
            files |= figure_files(figure, name)
            figures.append((caption, files[f"{name}.png"]))
    files[PAGE] = rendered_page(
        "analysis/templates/report.html",
        title=title,
        notes=notes(results),
        finals=finals,
        compared=names[0],
        differences=results.sizes.get("agent", 1) > 1 and difference_table(results[names[0]]),
        figures=figures,
        experiment=json.dumps(
            json.loads(results.attrs["experiment"]), indent=1, ensure_ascii=False
        ),
    )
    return {folder / name: content for name, content in files.items()}


def write_report(
    results: xr.Dataset, out: str | os.PathLike[str], title: str = "Results", *, force: bool = False
) -> Path:
    """Write ``report.html``, which is self-contained, PDF and PNG figures, and ``table.tex``.

    Without ``force``, nothing is written if that would replace a file that this package did not
    write, or that has been edited since.

    Returns:
        The page's path.
    """
    write_outputs(report_files(results, Path(out), title), force)
    return Path(out, PAGE)
