"""The how-to pages that need several plugins."""

import re
import shlex
import subprocess
from pathlib import Path

import nbformat
import pandas as pd
from nbclient import NotebookClient
from support import ROOT, find_program, run_cli, simulate_frame


def find_code_blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text())


def test_own_model_page_runs(capsys, monkeypatch):
    simulate_frame(1500).to_csv("prices.csv", index=False)
    module, script = find_code_blocks("own-models.md", "python")
    Path("attention.py").write_text(module)
    (commands,) = find_code_blocks("own-models.md", "console")
    for line in commands.splitlines():
        assert run_cli(*shlex.split(line.removeprefix("$ nahas "))).stdout
    monkeypatch.syspath_prepend(Path.cwd())
    exec(script, {"__name__": "__main__"})
    assert "forecast=" in capsys.readouterr().out


def test_comparison_page_runs_in_a_jupyter_kernel():
    for seed, symbol in enumerate(["BTCUSDT", "ETHUSDT"]):
        simulate_frame(900, seed=seed)[["time", "close"]].to_csv(f"{symbol}_1h.csv", index=False)
    days = pd.date_range("2019-12-01", periods=90)
    pd.DataFrame({"date": days, "value": days.day}).to_csv("sentiment.csv", index=False)
    sources = find_code_blocks("comparing-models.md", "python")
    sources.append("len(study.table()), study.jobs.failed")
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, sources)])
    NotebookClient(notebook, timeout=900).execute()

    assert "Mine" in "".join(output.get("text", "") for output in notebook.cells[0].outputs)
    assert notebook.cells[-1].outputs[-1].data["text/plain"] == "(20, 0)"
    assert list(Path("figures").glob("*leaderboard*.pdf"))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    Path("paper.tex").write_text(preamble + r"\begin{document}\input{table}\end{document}")
    command = [find_program("pdflatex"), "-halt-on-error", "-interaction=batchmode", "paper.tex"]
    subprocess.run(command, check=True, capture_output=True)
