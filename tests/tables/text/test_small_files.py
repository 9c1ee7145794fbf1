"""Many small files give what they would give one by one."""

import pytest

from regcli.core.options.groups import ReadingOptions
from regcli.tables.table import InputTable


@pytest.fixture
def parts(table, tmp_path):
    names = [f"part{number:02}.csv" for number in range(30)]
    for number, name in enumerate(names):
        table[["g", "a", "b", "y"]][5 * number : 5 * number + 5].round(3).to_csv(tmp_path / name, index=False)
    return names


def test_they_have_one_reader(cli, parts):
    assert len(InputTable(parts, ReadingOptions(), may_join=True).readers) == 2


CHANGES = {
    "none": lambda text: text,
    "no final line end": str.rstrip,
    "no rows": lambda text: text.partition("\n")[0] + "\n",
    "a footnote": lambda text: text + "\nSource: the office\n",
    "a title": lambda text: "March\n\n" + text,
    "a total": lambda text: text + "Total,1,2,3\n",
    "a blank line and a comment": lambda text: text.replace("\nq", "\n\n# checked\nq", 1),
    "other columns' order": lambda text: text.replace("g,a,b,y", "g,b,a,y"),
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "a word": lambda text: text + "p,oops,1,2\np,1,2,3\n",
    "a cell too many": lambda text: text + "p,1,2,3,4\np,1,2,3\n",
    "an open quote": lambda text: text + '"p,1,2,3\np,1,2,3\n',
    "a gap": lambda text: text + "p,,2,3\n",
    "an outlier": lambda text: text + "p,1,500,90\n",
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("command", [["fit", "--diagnose", "--missing", "error"], ["describe"]])
def test_one_odd_file_among_them(cli, parts, tmp_path, monkeypatch, command, change):
    odd = tmp_path / parts[17]
    odd.write_text(CHANGES[change](odd.read_text()))
    together = cli(*command, *parts, "--no-plot")
    monkeypatch.setattr("regcli.tables.text.small_files._FEWEST_FILES", 1000)
    assert together == cli(*command, *parts, "--no-plot")
