"""A graph's edges in a spreadsheet."""

import pytest

from itcb_jax.experiments.build import Builder
from itcb_jax.experiments.schema import ExperimentError

EDGES = [[0, 1], [1, 2], [0, 2]]


def built(folder, text, given="roads.csv", **settings):
    (folder / "roads.csv").write_text(text, encoding="utf-8")
    return Builder(folder).build({"kind": "semi_bandit", "edges": given, **settings}, "prior")


@pytest.mark.parametrize(
    "text",
    [
        "0,1\n1,2\n0,2\n",
        "1.0 2.0\n2.0 3.0\n1.0 3.0",
        "\N{BYTE ORDER MARK}From;To\r\nNew York;Zürich\r\nZürich;Oslo\r\nNew York;Oslo\r\n;\r\n",
        '# Roads\n"a, b",c,\nc,d,\n"a, b",d,\n',
        ",0,1\n0,0,1\n1,1,2\n2,0,2\n",
        "0.0e+00,1.0e+00\n1.0e+00,2.0e+00\n0.0e+00,2.0e+00\n",
        "Roads\n\nminutes,To,From\n5,b,a\n6,c,b\n9,c,a\n",
        "u,v\na,Zu\N{COMBINING DIAERESIS}rich\nZürich,c\na,c\n",
        "source\ttarget\na\tb\nb\tc\na\tc\n",
    ],
)
def test_nodes_may_be_numbers_or_names(tmp_path, text):
    assert built(tmp_path, text).specification()["edges"].tolist() == EDGES


def test_a_first_line_with_two_readings_needs_a_setting(tmp_path):
    text = "source,target\nsource,1\n1,target\n"
    with pytest.raises(ExperimentError, match="may be a header or an edge"):
        built(tmp_path, text)
    for header, count in (True, 2), (False, 3):
        given = {"file": "roads.csv", "header": header}
        assert built(tmp_path, text, given).arms == count
    assert built(tmp_path, "0,1\n1,2\n", source=1).get_action_space().most_chosen == 1


@pytest.mark.parametrize(
    "text", ["a,b,0.5\nb,c,2\n", "a,b\nb,\n", "0,1\n1,NaN\n", "a\nb\n", "from,to", ""]
)
def test_other_shapes_are_refused(tmp_path, text):
    with pytest.raises(ExperimentError, match="edges"):
        built(tmp_path, text)
