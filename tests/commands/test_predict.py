"""predict keeps every row and cell."""

import csv
import io

import numpy as np
import pytest
from conftest import SAMPLES
from numpy.testing import assert_allclose


@pytest.fixture
def predict(cli):
    assert cli("fit", "-o", "m.json", stdin="x,y\n0,1\n1,3\n5,11\n").code == 0

    def rows(text, *options):
        outcome = cli("predict", "m.json", *options, stdin=text)
        assert outcome.code == 0, outcome.err
        return list(csv.reader(io.StringIO(outcome.out, newline="")))

    return rows


@pytest.mark.parametrize("seed", range(30))
def test_cells_are_echoed_as_typed(predict, small_blocks, seed):
    random = np.random.default_rng(seed)
    small_blocks(block=int(random.integers(1, 500)))
    cells = ["007", " a ", "100%", "", "NA", "=1+1", "é", *['q"q', "a,b", "a\r\nb", "a\nb"] * (seed % 2)]
    rows = [
        [str(random.choice(cells)), str(random.choice(["1.0", "02", "", "?"])), str(random.choice(cells))]
        for _ in range(90)
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=",;"[seed % 3 == 0], lineterminator="\r\n").writerows(
        [["id", "x", "prediction"], *rows]
    )
    header, *echoed = predict(text.getvalue())
    assert header == ["id", "x", "prediction", "prediction_1"]
    assert echoed == [[*row, {"1.0": "3.0", "02": "5.0"}.get(row[1], "")] for row in rows]


def test_short_rows_blank_lines_and_chosen_columns(predict):
    assert predict("x,note\n1\n\n2,b\n") == [["x", "note", "prediction"], ["1", "", "3.0"], ["2", "b", "5.0"]]
    assert predict("x\n1\n\n2\n", "--bare") == [["prediction"], ["3.0"], [""], ["5.0"]]
    assert predict("a;X;b\nk;0,5;l\n", "--keep", "b,a") == [["b", "a", "prediction"], ["l", "k", "2.0"]]
    assert predict("x\n\n1\n", "--bare") == [["prediction"], [""], ["3.0"]]
    assert predict('x,z\n1,"a\rb, c, d"\n2, lead\n')[1:] == [
        ["1", "a\rb, c, d", "3.0"],
        ["2", " lead", "5.0"],
    ]
    assert len(predict("z,x\n" + "a,1\n" * 200 + "http://a,\n" * 8000)) == 8201
    assert predict("x\n") == [["x", "prediction"]]


def test_new_files_are_read_by_the_models_kinds(cli):
    training = "zip,day,y\n" + "".join(
        f"{z},{d}/01/2024,{d + 9 * (z == 'A1')}\n" for z in ("A1", "B", "07") for d in (5, 13, 20)
    )
    model = cli("fit", "-o", "-", stdin=training).out
    with open("new.csv", "w") as file:
        file.write("day;zip\n02/01/2024;07\n")
    assert_allclose(cli("predict", "-", "new.csv", stdin=model).frame.prediction, [2])


def test_at_and_its_notices(cli):
    cli("fit", SAMPLES / "houses.csv", "-x", "area,region", "-o", "m.json")
    outcome = cli(
        "predict", "m.json", "--at", "AREA=1,200,region=north", "--at", "region=west, far,area=90", "--json"
    )
    assert [row["prediction"] is None for row in outcome.json["predictions"]] == [False, True]
    assert "'west, far' in 'region', not seen" in outcome.err and "1 row lies outside" in outcome.err
    for wrong, word in (("area=1", "region"), ("aera=1", "area"), ("area", "name=value")):
        refused = cli("predict", "m.json", "--at", wrong)
        assert refused.code == 2 and word in refused.err


def test_classes_cannot_become_formulas(cli):
    text = "x,y\n" + "".join(f"{x},{label}\n" for x, label in enumerate(["=A1", "b", "=A1", "=A1", "b", "b"]))
    cli("fit", "-y", "y", "-o", "m.json", stdin=text)
    frame = cli("predict", "m.json", "--at", "x=0").frame
    assert list(frame.columns) == ["x", "prediction", "p_=A1", "p_b"] and frame.prediction[0] == "'=A1"
