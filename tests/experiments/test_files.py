"""Files as editors and spreadsheets save them."""

import numpy as np
import pytest

from itcb_jax.experiments.arrays import ArrayFile
from itcb_jax.experiments.experiment import Experiment
from itcb_jax.experiments.schema import ExperimentError

NUMBERS = [[0.5, -1.0], [2.0, 1e-3], [3.0, 4.0]]
CLEAN = "0.5,-1\n2,0.001\n3,4\n"
EXPERIMENT = """
periods = 1e3
prior = { kind = "linear_bandit", actions = "a.csv", mean = "m.csv" }
agents."ε".kind = "thompson"
"""


def read(folder, content, **options):
    (folder / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return ArrayFile(file="a.csv", **options).read(folder)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r").strip(), {}),
        ("My actions,\n,\nx1,x2\n" + CLEAN + ",\n\n", {}),
        ('# saved by NumPy, 3 rows\n"0.5", \N{MINUS SIGN}1 ,,\n2,1E-03,,\n+3,4.,,', {}),
        ("0,1\n" + CLEAN, {"header": True}),
        (CLEAN.replace(",", ";").replace(".", ","), {"delimiter": ";", "decimal": ","}),
        (CLEAN.replace(",", ";").replace(".", ","), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.encode("utf-16"), {}),
    ],
)
def test_a_csv_reads_as_the_clean_one(tmp_path, content, options):
    np.testing.assert_array_equal(read(tmp_path, content, **options), NUMBERS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0,1\n" + CLEAN, "column numbers or data"),
        (",7,9\n0,0.5,1\n", "line 1, column 1 is empty.*header = true"),
        (",x,y\n0.25,0.5,1\n", "column 1 may be row numbers"),
        ("1,2\n3\n", "line 2, column 2 is empty"),
        ("NA\n1\n", "line 1, column 1 holds 'NA'"),
        ("1,2\n3,nan\n", "line 2, column 2 holds 'nan'"),
        ("x,y\n", "no rows of numbers"),
        ("", "no rows of numbers"),
    ],
)
def test_an_ambiguous_csv_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(ExperimentError, match=f"a.csv.*{cause}"):
        read(tmp_path, content)


def test_numpy_files_are_read_but_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", NUMBERS)
    np.savez(tmp_path / "b.npz", first=np.zeros(2), second=NUMBERS)
    np.save(tmp_path / "c.npy", np.array([{}]))
    np.testing.assert_array_equal(
        ArrayFile(file="a.npy", shape=[6]).read(tmp_path), np.ravel(NUMBERS)
    )
    np.testing.assert_array_equal(ArrayFile(file="b.npz", key="second").read(tmp_path), NUMBERS)
    with pytest.raises(ExperimentError, match="first, second"):
        ArrayFile(file="b.npz").read(tmp_path)
    with pytest.raises(ExperimentError, match="holds no numbers"):
        ArrayFile(file="c.npy").read(tmp_path)


def test_an_experiment_from_notepad_finds_the_arrays_beside_it(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    (tmp_path / "m.csv").write_text("mean\n7\n8\n")
    (path := tmp_path / "e.toml").write_text(EXPERIMENT, encoding="utf-8-sig", newline="\r\n")
    plan = Experiment.read(path).plan()
    np.testing.assert_allclose(plan.first.setup.prior.actions, NUMBERS)
    assert (list(plan.caveats), plan.first.setup.periods, plan.first.setup.prior.mean.tolist()) == (
        ["ε"],
        1000,
        [7, 8],
    )
    path.write_text(EXPERIMENT, encoding="utf-16")
    assert list(Experiment.read(path).document.agents) == ["ε"]
    path.write_text(EXPERIMENT, encoding="cp1253")
    with pytest.raises(ExperimentError, match="save it with the encoding UTF-8"):
        Experiment.read(path)
