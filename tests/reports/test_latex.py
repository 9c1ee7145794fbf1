"""LaTeX must compile as it is, whatever the columns are called."""

import shutil
import subprocess

import pytest

from regcli.core.report import Report, Table
from regcli.reports.render.latex import as_latex


def latex_of(*names):
    table = Table(["name"], [[name] for name in names])
    return as_latex(Report({}, table, [table], []))


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("μg", r"$\mu$g"),
        ("age≥65", r"age$\geq$65"),
        ("CO₂", r"CO\textsubscript{2}"),
        ("s⁻¹", r"s\textsuperscript{$-$}\textsuperscript{1}"),
        ("cafe\u0301", r"caf\'{e}"),
        ("β\u0302", r"$\hat{\beta}$"),
    ],
)
def test_symbols_are_spelt_as_commands(name, code):
    assert f"\n{code} \\\\\n" in latex_of(name)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_takes_any_name(tmp_path):
    names = ["Δ°C ± 5‰ ≤ ½ µΩ", "größe_ąę «þ» €£", "δ¹³C → x̄", "東京 Москва Việt 🙂", "[a]*b^2 & 5% {#}"]
    document = f"\\documentclass{{article}}\\begin{{document}}\n{latex_of(*names)}\\end{{document}}\n"
    (tmp_path / "report.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-draftmode", "-interaction=nonstopmode", "report.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60, check=False)
    assert done.returncode == 0, done.stdout[-600:]
