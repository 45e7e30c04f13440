import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.legend import Legend

import itcb_jax as itcb
from itcb_jax import analysis
from itcb_jax.analysis import figures

PRIOR = itcb.bernoulli_bandit(2)
PLOTS = {
    "curves": lambda results, ax=None: analysis.plot_curves(results["regret"], ax),
    "final": lambda results, ax=None: analysis.plot_final(
        results["regret"].expand_dims(size=[1, 2]), "size", ax
    ),
    **{
        name: lambda results, ax=None, name=name: getattr(analysis, f"plot_{name}")(
            results, PRIOR, ax
        )
        for name in ("regret", "information", "ratio", "coverage")
    },
}


@pytest.fixture(autouse=True)
def closed_figures():
    pyplot.close("all")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def crowd():
    agents = {
        f"information UCB, with a width of {i} hundredths": itcb.information_ucb(scale=i / 100)
        for i in range(1, 101)
    }
    record = "regret", "information", "coverage"
    return itcb.sweep(PRIOR, agents, 20, 8, record=record, at=[5, 10, 20])


def readable_names(figure):
    """The legends' names, if each legend is whole and clear of plots that keep a fair size."""
    figure.draw_without_rendering()
    legends = figure.findobj(Legend)
    for box in (legend.get_window_extent() for legend in legends):
        assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners())
        assert not any(box.overlaps(ax.bbox) for ax in figure.axes)
    assert all(min(ax.bbox.size) > 1.8 * figure.dpi for ax in figure.axes)
    return [text.get_text() for legend in legends for text in legend.get_texts()]


@pytest.mark.parametrize("name", PLOTS)
def test_without_an_axes_a_plot_makes_a_new_figure_that_pyplot_shows(crowd, name):
    users = pyplot.gca()
    first, second = (PLOTS[name](crowd.isel(agent=[0, 1])) for _ in range(2))
    assert len({users.figure, first.figure, second.figure}) == 3 == len(pyplot.get_fignums())
    assert len(first.get_lines()) == len(second.get_lines()) > len(users.get_lines()) == 0


@pytest.mark.parametrize("name", PLOTS)
def test_a_hundred_agents_are_all_named_clear_of_the_plot(crowd, name):
    assert readable_names(PLOTS[name](crowd).figure)[:100] == crowd["agent"].values.tolist()


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_a_users_figure_keeps_its_size_and_says_how_many_lines_it_names(crowd, layout):
    figure = Figure((6, 4), layout=layout)
    ax = PLOTS["regret"](crowd, figure.subplots())
    named = [x for x in readable_names(figure) if x.startswith("information")]
    assert ax.get_legend().get_title().get_text() == f"{len(named)} of 100 lines"
    assert figure.get_size_inches().tolist() == [6, 4]


@pytest.mark.slow
def test_panels_of_a_report_or_an_overview_share_a_legend(crowd):
    names = crowd["agent"].values.tolist()
    overview = figures.overview({"many": crowd, "some": crowd.isel(agent=slice(12))})
    assert readable_names(overview) == names + names[:12]
    _, _, figure = next(figures.figures(crowd["regret"][:30].expand_dims(size=[1, 2], axis=1)))
    assert readable_names(figure) == names[:30]


def test_a_hundred_agents_along_an_axis_do_not_collide(crowd):
    for ax in None, Figure().subplots():
        ax = analysis.plot_final(crowd["regret"], "agent", ax)
        ax.figure.draw_without_rendering()
        boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_the_ratio_follows_each_agents_own_finished_seeds(crowd):
    results = crowd.isel(agent=[0, 1, 2]).copy(deep=True)
    finished = np.arange(8) < [[8], [5], [8]]
    results = results.assign_coords(finished=(("agent", "seed"), finished))
    results["regret"][1, 5:] = results["information"][1, 5:] = np.nan
    results["regret"][2, 0] = np.inf
    regret, information = (results[x].values[1, :5].mean(0) for x in ("regret", "information"))
    lines = PLOTS["ratio"](results).get_lines()
    np.testing.assert_allclose(
        lines[1].get_ydata(), regret / np.sqrt(information * [5, 10, 20]), 1e-5
    )
    assert np.isposinf(lines[2].get_ydata()).all()
