"""What models offer decides what runs on them, and what is claimed of them."""

import ast
import re
from pathlib import Path

import jax
import numpy as np
import pytest
from agents.test_support_and_settings import MODELS

import itcb_jax as itcb
from itcb_jax import capabilities, theory
from itcb_jax.experiments.support import default_agents
from itcb_jax.simulation.registry import RECORDERS

ROOT = Path(__file__).parents[1]
KEY = jax.random.key(0)
COLUMNS = [
    MODELS["linear"],
    MODELS["bernoulli"],
    lambda: itcb.normal_gamma_bandit(2),
    lambda: itcb.drifting_bandit(2),
    lambda: itcb.logistic_bandit(np.eye(2)),
    lambda: itcb.semi_bandit(3, 2),
    MODELS["tabular"],
    MODELS["factored"],
    lambda: itcb.continuing_mdp(2, 2),
]


def test_the_manuals_table_of_support_is_the_derived_one():
    page = (ROOT / "docs" / "agents.md").read_text(encoding="utf-8").partition("## Settings")[0]
    rows = [line.split("|") for line in page.splitlines() if line.startswith("| `")]
    written = {row[1].strip("` "): [cell.strip() for cell in row[2:-2]] for row in rows}
    suited = [itcb.suitable_agents(make()) for make in COLUMNS]
    assert written == {
        name: ["yes" if name in x else "" for x in suited] for name in default_agents()
    }


def test_the_manual_lists_every_capability_with_its_methods():
    page = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    rows = {found[1]: found[0] for found in re.finditer(r"^\| `([A-Z_]+)` .*", page, re.MULTILINE)}
    known = {k: x for k, x in vars(capabilities).items() if isinstance(x, capabilities.Capability)}
    assert rows.keys() == known.keys()
    users = default_agents() | RECORDERS
    for name, capability in known.items():
        needing = [user for user, part in users.items() if capability in part.needs()]
        assert all(f"`{word}`" in rows[name] for word in [*capability.methods, *needing]), name


def classes_asked_for(source):
    """The names in the second argument of each isinstance or issubclass, or beside a type()."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in (
            "isinstance",
            "issubclass",
        ):
            yield from re.findall(r"\w+", ast.unparse(node.args[1]))
        if isinstance(node, ast.Compare) and ast.unparse(node.left).startswith("type("):
            yield from re.findall(r"\w+", ast.unparse(node))


def test_no_code_outside_the_models_asks_for_a_models_class():
    def descendants(base):
        return {x for child in base.__subclasses__() for x in (child, *descendants(child))}

    default_agents()  # It imports every model.
    bases = itcb.World, itcb.Environment, itcb.ConfidenceSet
    classes = set().union(*map(descendants, bases))
    models = {x.__name__ for x in classes if x.__module__.startswith("itcb_jax.models")}
    assert models & set(classes_asked_for("isinstance(prior, int | MDP)")) == {"MDP"}
    for file in (ROOT / "itcb_jax").rglob("*.py"):
        if "models" not in file.relative_to(ROOT).parts:
            assert not models & set(classes_asked_for(file.read_text(encoding="utf-8"))), file


def subclassed(prior, **members):
    return type("Own", (type(prior),), members).with_fields_of(prior)


@pytest.mark.parametrize("model", MODELS)
def test_no_subclass_inherits_a_guarantee_or_a_fit(model):
    prior = MODELS[model]()
    own = subclassed(prior)
    assert capabilities.GUARANTEE.is_offered_by(prior)
    assert itcb.suitable_agents(own).keys() == itcb.suitable_agents(prior).keys()
    for claim in theory.regret_bound, theory.information_ceiling, theory.rate:
        with pytest.raises(itcb.UnsupportedError, match="no subclass inherits"):
            claim(own, 1)
    with pytest.raises(itcb.UnsupportedError, match="built-in"):
        itcb.fitting.log_evidence(own, [([0], [1])])


def test_a_subclass_has_no_gamma_to_record():
    own = subclassed(MODELS["bernoulli"]())
    with pytest.raises(itcb.UnsupportedError, match="no Gamma"):
        itcb.simulate(KEY, own, itcb.greedy(), 2, record="rate")


def test_a_stated_guarantee_gives_proposition_2s_bound_for_the_agents_that_it_names():
    def stating(**settings):
        claim = theory.guarantee("Mine", lambda delta: 1 / delta, slack=0.5, **settings)
        return subclassed(MODELS["bernoulli"](), guarantee=lambda self: claim)

    prior = stating(information=lambda periods: periods / 4)
    bound = theory.regret_bound(prior, [4, 16], delta=0.1, agent=itcb.thompson())
    np.testing.assert_allclose(bound.value, [10 * 2 + 2, 10 * 8 + 8], rtol=1e-6)
    assert bound.guaranteed and bound.name == "Mine"
    assert not theory.regret_bound(prior, 4, agent=itcb.information_ucb()).guaranteed
    assert not theory.regret_bound(prior, 4, agent=itcb.delayed(itcb.thompson(), 1)).guaranteed
    covering = stating(covers_ucb=True)
    assert theory.regret_bound(covering, 4, 1.0, agent=itcb.information_ucb()).guaranteed
    with pytest.raises(ValueError, match="Mine states no ceiling"):
        theory.regret_bound(covering, 4)


@pytest.mark.parametrize("name", ["information", "divergence", "equation"])
def test_an_approximate_posterior_has_no_information_to_record(name):
    rough = subclassed(MODELS["bernoulli"](), is_exact=False)
    with pytest.raises(itcb.UnsupportedError, match=f"recorder {name} .* an approximation"):
        itcb.sweep(rough, itcb.thompson(), 2, 1, record=name)


def test_a_users_agent_is_refused_before_any_of_its_code_runs():
    class Planner(itcb.Agent):
        def needs(self):
            return [capabilities.TABULAR_POSTERIOR, capabilities.Capability("luck", ("clover",))]

        def init(self, key, prior, periods):
            pytest.fail("it ran")

    for model, cause in ("factored", r"itcb\.flatten"), ("tabular", r"luck.*define clover\(\)"):
        with pytest.raises(itcb.UnsupportedError, match=f"Planner is not defined .*{cause}"):
            itcb.sweep(MODELS[model](), Planner(), 2, 1)


def test_a_prior_that_cannot_learn_is_not_passed_off_as_a_posterior():
    members = {"arms": 3, "information": lambda self, action, outcome: 1.0}
    fixed = type("Fixed", (itcb.BanditBelief,), members)()
    world = MODELS["bernoulli"]().environment(0.5)
    with pytest.raises(itcb.UnsupportedError, match="Fixed does not define update"):
        itcb.simulate(KEY, fixed, itcb.uniform_random(), 2, world=world)
