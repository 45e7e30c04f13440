"""The code beside an experiment runs as it was last saved."""

import importlib
import os
import py_compile
import sys

import cloudpickle
import pytest

from itcb_jax.experiments.build import Builder


@pytest.fixture(autouse=True)
def own_imports(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    yield
    for name in [x for x in sys.modules if x.startswith(("aid", "experiment_module_"))]:
        del sys.modules[name]


def save(folder, files, number):
    """Every version has one size and one time, so Python takes the first one's .pyc for it."""
    for name, source in files.items():
        is_new = not (path := folder / name).exists()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source.replace("NUMBER", str(number)))
        os.utime(path, (1e9, 1e9))
        if is_new:
            py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)


def built(folder, kind="mine:value", **settings):
    return Builder(folder).build({"kind": kind, **settings}, "agents.mine")


VALUE = "def value(): return NUMBER"
LAYOUTS = {
    "module": {"mine.py": VALUE},
    "helper": {"mine.py": "from aid import value", "aid.py": VALUE},
    "helper's helper": {
        "mine.py": "from aid import value",
        "aid.py": "from aid2 import value",
        "aid2.py": VALUE,
    },
    "package": {
        "mine.py": "from aids import value",
        "aids/__init__.py": "from .inner import value",
        "aids/inner.py": VALUE,
    },
    "bare folder": {
        "mine.py": "from aids import inner\nvalue = inner.value",
        "aids/inner.py": VALUE,
    },
    "late import": {"mine.py": "def value():\n import aid\n return aid.value()", "aid.py": VALUE},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_runs_and_so_does_another_folders_namesake(tmp_path, layout):
    for folder, number in [("a", 1), ("a", 2), ("b", 3), ("a", 4)]:
        save(tmp_path / folder, LAYOUTS[layout], number)
        assert built(tmp_path / folder) == number


def test_a_helper_that_the_script_imported_runs_as_edited(tmp_path, monkeypatch):
    save(tmp_path, LAYOUTS["helper"], 1)
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.import_module("aid").value() == 1
    save(tmp_path, LAYOUTS["helper"], 2)
    assert built(tmp_path) == 2


def test_what_a_script_sets_in_an_unedited_helper_stays(tmp_path):
    save(tmp_path, LAYOUTS["helper"], 1)
    built(tmp_path)
    importlib.import_module("aid").value = lambda: 5
    assert built(tmp_path) == 5


def test_a_class_is_pickled_by_value_through_its_module(tmp_path):
    save(tmp_path, {"mine.py": "class Mine:\n number = NUMBER"}, 1)
    mine = built(tmp_path, "mine:Mine")
    cloudpickle.register_pickle_by_value(module := sys.modules[type(mine).__module__])
    packed = cloudpickle.dumps(mine)
    cloudpickle.unregister_pickle_by_value(module)
    del sys.modules[module.__name__]
    assert cloudpickle.loads(packed).number == 1


def test_a_files_name_stays_text_for_an_argument_that_takes_text(tmp_path):
    (tmp_path / "a.txt").write_text("0.5 2\n")
    save(tmp_path, {"mine.py": "def value(array, log: str | None): return list(array), log"}, 1)
    assert built(tmp_path, array="a.txt", log="a.txt") == ([0.5, 2], "a.txt")
