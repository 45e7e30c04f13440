"""The commands and their options. Each imports what it needs, so that ``--help`` is quick."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from itcb_jax.cli import process

app = typer.Typer(
    help="Bayesian regret experiments. Start with `itcb run demo`.",
    epilog="Set ITCB_TRACEBACK=1 to see where an error arose.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ExperimentName = Annotated[
    str, Argument(help="A TOML file, a folder of them, or a bundled experiment.")
]
Results = Annotated[Path, Argument(help="The directory that `itcb run` wrote.")]
Stage = Annotated[
    int | None, Option(help="An earlier experiment of a store that has grown, counted from 0.")
]
Force = Annotated[
    bool, Option("--force", help="Replace files that itcb did not write, or that you have edited.")
]


def _default_store(experiment: str) -> Path:
    return Path("results", Path(experiment).resolve().stem)


def _prior_in(experiment: Path, store: Path, precision: str) -> object:
    from itcb_jax.experiments.catalogue import experiment_files
    from itcb_jax.experiments.experiment import Experiment

    # A folder's files leave stores of their own names.
    files = experiment_files(experiment)
    file = next((file for file in files if file.stem == store.resolve().name), files[0])
    return Experiment.read(file).prior(precision == "float64")


def _version(asked: bool) -> None:
    if asked:
        from itcb_jax import __version__

        print(f"itcb_jax {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    """Holds the options that belong to no command."""


@app.command()
@process.plain_messages()
def run(
    experiment: ExperimentName,
    out: Annotated[
        Path | None, Option(help="Where to store results. [default: results/NAME]")
    ] = None,
    seeds: Annotated[int | None, Option(help="Replaces the file's seeds.")] = None,
    periods: Annotated[int | None, Option(help="Replaces the file's periods.")] = None,
    engine: Annotated[
        Literal["auto", "lanes", "vmap"] | None, Option(help="Replaces the file's engine.")
    ] = None,
    precision: Annotated[
        Literal["auto", "float32", "float64"] | None, Option(help="Replaces the file's precision.")
    ] = None,
    chunk_size: Annotated[int | None, Option(help="How many seeds to compute at once.")] = None,
    state_mib: Annotated[
        float | None, Option(help="The most disk for states that runs go on from. [default: 256]")
    ] = None,
    cluster: Annotated[
        str | None, Option(help="The address of a Dask scheduler to run on.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="State the work, memory and disk needed.")
    ] = False,
    force: Force = False,
) -> None:
    """Run, resume or extend an experiment or a league, print its results and save a plot or page."""
    from itcb_jax.cli import running
    from itcb_jax.experiments.catalogue import experiment_files
    from itcb_jax.experiments.league import League, is_league

    overrides = {"seeds": seeds, "periods": periods, "engine": engine, "precision": precision}
    out, files = out or _default_store(experiment), experiment_files(experiment)
    if len(files) == 1 and is_league(files[0]):
        from itcb_jax.cli import league

        league.run(
            League.read(files[0]), overrides, out, chunk_size, state_mib, cluster, dry_run, force
        )
        return
    plans = running.plans_of(experiment, **overrides)
    if dry_run:
        running.describe(plans, running.stores_of(plans, out), chunk_size, state_mib)
    else:
        running.run(plans, out, chunk_size, state_mib, cluster, force)


@app.command("list")
@process.plain_messages()
def list_() -> None:
    """Show the models, worlds, agents, recorders and bundled experiments."""
    from itcb_jax.cli.listing import listing

    print(listing())


@app.command()
@process.plain_messages()
def new(
    file: Annotated[Path, Argument(help="The file to create.")] = Path("experiment.toml"),
    like: Annotated[str, Option(help="The bundled experiment to copy.")] = "example",
) -> None:
    """Write a commented experiment file to edit."""
    from itcb_jax.experiments.catalogue import experiment_files

    text = experiment_files(like)[0].read_bytes()
    if file.exists():
        raise ValueError(f"{file} exists already: give another name")
    file.write_bytes(text)
    print(f"Wrote {file}. Edit it, then give it to `itcb run`.")


@app.command()
@process.plain_messages()
def report(
    results: Results,
    out: Annotated[Path | None, Option(help="Where to write. [default: RESULTS/report]")] = None,
    experiment: Annotated[
        Path | None, Option(help="Its TOML file, for bounds on a prior that uses files or code.")
    ] = None,
    stage: Stage = None,
    force: Force = False,
) -> None:
    """Write an HTML page, PDF and PNG figures, and a LaTeX table."""
    from itcb_jax.analysis.outputs import write_outputs
    from itcb_jax.analysis.report import PAGE, report_files
    from itcb_jax.sweeps.load import load, stores_in

    files: dict[Path, bytes] = {}
    for store in stores_in(results) or [results]:
        folder = store / "report" if out is None else out / store.relative_to(results)
        loaded = load(store, stage)
        prior = experiment and _prior_in(experiment, store, loaded.attrs["precision"])
        files |= report_files(loaded, folder, store.resolve().name, prior)
    write_outputs(files, force)
    for page in (path for path in files if path.name == PAGE):
        print(f"Wrote {page}")


@app.command()
@process.plain_messages()
def export(
    results: Results,
    out: Annotated[
        Path | None, Option(help="The file to write. [default: RESULTS/results.csv]")
    ] = None,
    final: Annotated[bool, Option("--final", help="Only each run's last period.")] = False,
    stage: Stage = None,
    force: Force = False,
) -> None:
    """Write tidy CSV: a row for each agent, setting, seed and period."""
    from itcb_jax.analysis.export import export_csv
    from itcb_jax.analysis.outputs import check_replaceable
    from itcb_jax.sweeps.load import load, stores_in

    # One file holds one experiment, so load explains the choice if --out meets several.
    stores = [results] if out else stores_in(results) or [results]
    files = {store: out or store / "results.csv" for store in stores}
    if len(files) > 1:  # Each export checks its own file, but by then others would be written.
        check_replaceable(files.values(), force)
    for store, file in files.items():
        export_csv(load(store, stage), file, final, force=force)
        print(f"Wrote {file}")


@app.command()
@process.plain_messages()
def replay(
    experiment: ExperimentName,
    agent: Annotated[str, Argument(help="The agent's name in the file.")],
    seed: Annotated[int, Argument(help="The seed's number, from 0.")],
    results: Annotated[
        Path | None, Option(help="The run's directory. [default: results/NAME]")
    ] = None,
    out: Annotated[Path, Option(help="The NumPy .npz file to write.")] = Path("trace.npz"),
    point: Annotated[
        list[int] | None, Option(help="Once for each axis of a grid: the value's index.")
    ] = None,
    stage: Stage = None,
    force: Force = False,
) -> None:
    """Run a stored seed again, and save its world and every action and outcome."""
    from itcb_jax.cli import replaying

    replaying.replay(
        experiment,
        results or _default_store(experiment),
        agent,
        seed,
        point or [],
        stage,
        out,
        force,
    )


@app.command()
@process.plain_messages()
def reproduce(
    out: Annotated[Path, Option(help="Where to write.")] = Path("results", "reproduce"),
    quick: Annotated[
        bool, Option("--quick", help="A small version, with wider intervals.")
    ] = False,
    force: Force = False,
) -> None:
    """Check the paper's claims, and write a report. Fails if a claim that should hold does not."""
    from itcb_jax.reproduce.run import reproduce as check_claims

    print("Checking the paper's claims. This takes a few minutes.", flush=True)
    if not check_claims(out, quick, force=force):
        raise typer.Exit(1)


@app.command("check-device")
@process.plain_messages()
def check_device(
    seeds: Annotated[int, Option(help="How many seeds to compare.")] = 2048,
    periods: Annotated[int, Option(help="How many periods each seed runs.")] = 200,
) -> None:
    """Compare the default device's regrets with the CPU's, and time both. Fails if they differ."""
    from itcb_jax.sweeps import device_check

    print("Running four models twice. Compiling them takes about a minute.", flush=True)
    check = device_check.check_device(seeds, periods)
    print(check)
    if not check.passed:
        raise typer.Exit(1)


def main() -> None:
    process.collect_garbage_seldom()
    app(prog_name="itcb")
