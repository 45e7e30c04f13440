"""A sweep's figures, tables and page."""

import itertools
import json
import os
from pathlib import Path
from typing import Any

import xarray as xr

from itcb_jax.analysis.adjustment import with_estimates
from itcb_jax.analysis.design import design_of, quantities, recorded_as, regret_name
from itcb_jax.analysis.figures import figures
from itcb_jax.analysis.outputs import write_outputs
from itcb_jax.analysis.page import rendered_page
from itcb_jax.analysis.priors import Priors, checked_priors, known_priors
from itcb_jax.analysis.repeats import with_true_marks
from itcb_jax.analysis.style import figure_files
from itcb_jax.analysis.tables import Table, column_keys, difference_table, final_table
from itcb_jax.analysis.tuning import CannotTuneError, axes_to_tune, tuning_of

PAGE = "report.html"
_MOST_CAVEATS = 5
_MOST_JOBS = 100
_SHOWN_WITHOUT_PRIOR = "certificate", "best_action_information"


class _Section:
    """The tables and figures of some results. Its files' names end in ``suffix``."""

    def __init__(self, results: xr.Dataset, priors: Priors | None, suffix: str = "") -> None:
        results = with_estimates(results, priors)
        names, finals = quantities(results), final_table(results, priors)
        self.compared = regret_name(results) or names[0]
        self.keys = column_keys(results, finals)
        self.method = results.attrs.get("tuning", "")
        self.doubts = json.loads(results.attrs.get("tuning_warnings", "[]"))
        self.files = {f"table{suffix}.tex": finals.latex().encode()}
        self.finals = self._shown(finals, f"table{suffix}.txt")
        self.differences = results.sizes.get("agent", 1) > 1 and self._shown(
            difference_table(results[self.compared]), f"differences{suffix}.txt"
        )
        self.figures = []
        drawn = [figures(results[name]) for name in names]
        if priors or any(recorded_as(results, kind) for kind in _SHOWN_WITHOUT_PRIOR):
            from itcb_jax.analysis.bound_figures import bound_figures  # Theory is slow to import.

            drawn.insert(0, bound_figures(results, priors))
        for name, caption, figure in itertools.chain(*drawn):
            self.files |= figure_files(figure, name + suffix)
            self.figures.append((caption, self.files[f"{name}{suffix}.png"]))

    def _shown(self, table: Table, file: str) -> tuple[Table, str]:
        """What the page has room for, and a remark if the whole table is in a file instead."""
        shown = table.abridged()
        if len(shown.rows) == len(table.rows):
            return shown, ""
        self.files[file] = f"{table.text(whole=True)}\n".encode()
        share = f"{len(shown.rows)} of {len(table.rows):,}"
        return shown, f"These are {share} rows, evenly spread. The file {file} has them all."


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
    if names := results.attrs.get("approximation"):
        found.append(f"The posterior is not exact. It is approximated by: {names}.")
    for agent, caveats in design_of(results).manifest.caveats.items():
        found += [f"Agent {agent} has no guarantee here. {x}." for x in caveats[:_MOST_CAVEATS]]
        if caveats[_MOST_CAVEATS:]:
            found.append(f"Agent {agent} has {len(caveats):,} caveats: see the experiment, below.")
    return found


def report_files(
    results: xr.Dataset, folder: Path, title: str, prior: Any = None
) -> dict[Path, bytes]:
    """What :func:`write_report` writes, by path."""
    manifest, remarks = design_of(results).manifest, notes(results)
    if unsafe := [name for name in quantities(results) if not name.isidentifier()]:
        raise ValueError(
            f"files are named after quantities, so rename {unsafe[0]!r} to letters, digits and _"
        )
    results = with_true_marks(results)
    priors = known_priors(results) if prior is None else checked_priors(results, prior)
    every, best = _Section(results, priors), None
    if axes_to_tune(results):
        try:
            best = _Section(tuning_of(results)[0], priors, "-tuned")
        except CannotTuneError as error:
            remarks.append(f"The agents are not tuned, since {error.reason}.")
    experiment = manifest.model_copy(update={"jobs": manifest.jobs[:_MOST_JOBS]})
    page = rendered_page(
        "analysis/templates/report.html",
        title=title,
        notes=remarks,
        every=every,
        best=best,
        experiment=experiment.model_dump_json(indent=1),
        shown_jobs=len(experiment.jobs),
        jobs=len(manifest.jobs),
    )
    files = every.files | (best.files if best else {}) | {PAGE: page}
    return {folder / name: content for name, content in files.items()}


def write_report(
    results: xr.Dataset,
    out: str | os.PathLike[str],
    title: str = "Results",
    *,
    prior: Any = None,
    force: bool = False,
) -> Path:
    """Write ``report.html``, which is self-contained, PDF and PNG figures, and ``table.tex``.

    If agents have settings to tune, the report starts with their :func:`tuned` results.

    Given the sweep's ``prior``, as for :func:`bayesian_regret`, it shows that estimate, the bounds
    and any floor. The results of an experiment file need none, unless its prior is a world's
    default, or uses files or your code.

    Without ``force``, nothing is written if that would replace a file that this package did not
    write, or that has been edited since.

    Returns:
        The page's path.
    """
    write_outputs(report_files(results, Path(out), title, prior), force)
    return Path(out, PAGE)
