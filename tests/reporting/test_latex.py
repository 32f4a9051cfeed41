"""LaTeX table export, verified by compiling with pdflatex."""

import subprocess
from pathlib import Path

import pytest
from support import INLINE_RIDGE_SETTINGS, find_program, simulate_frame

import nahas_core as nahas
from nahas_core.reporting.formatting import UNDEFINED, TextTable, format_number
from nahas_core.reporting.latex import render_latex_table

SPECIAL_CHARACTERS = r"[-1e-5] \input{x} 50%_&#$^~"


def compile_latex(latex, packages):
    """Compile the `latex` fragment with `packages` and return the log."""
    lines = r"\documentclass{article}", rf"\usepackage{{{packages}}}", r"\begin{document}"
    Path("paper.tex").write_text("\n".join([*lines, latex, r"\end{document}"]))
    command = [
        find_program("pdflatex"),
        "-interaction=nonstopmode",
        "-no-shell-escape",
        "paper.tex",
    ]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    return process.stdout


def test_tables_compile_and_fit_page_with_special_characters_escaped():
    grid = {
        "data.columns": [["close"], [SPECIAL_CHARACTERS]],
        "data.include_target_channel": ["legacy"],
    }
    design = {"study": {"seeds": [0], "grid": grid}, "split.folds": 2}
    bars = simulate_frame(1500).rename(columns={"open": SPECIAL_CHARACTERS})
    study = nahas.study(bars, INLINE_RIDGE_SETTINGS | design | {"distribution.method": "conformal"})
    latex = "\n".join(map(nahas.export_latex, [study.study, study.leaderboard[0].runs[0]]))
    assert "Overfull" in compile_latex(latex, "booktabs")
    assert "Overfull" not in compile_latex(latex, "booktabs,graphicx")
    for row in study.leaderboard:
        mantissa, exponent = f"{row.validation:.5e}".split("e-0")
        assert rf"(ablation) & legacy & {mantissa}$\times 10^{{-{exponent}}}$ & " in latex
    assert "2 walk-forward folds, 1 seed." in latex


@pytest.mark.parametrize(
    ("value", "expected"),
    [(303.1, "303.10"), (12345.2, "12,345"), (99999.7, "100,000"), (-2e-5, "-2.0000e-05")],
)
def test_format_number_keeps_significant_digits(value, expected):
    assert format_number(value) == expected


def test_undefined_cell_is_a_dash_and_not_a_minus_sign():
    table = TextTable(["Model", "CRPS", "Gain"], [["ridge", UNDEFINED, "-1%"]])
    assert r"ridge & -- & $-$1\% \\" in render_latex_table(table, "")
