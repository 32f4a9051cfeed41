"""Figures, and a study's tables."""

import io
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import INLINE_RIDGE_SETTINGS, find_program, invoke_cli, simulate_frame

import nahas_core as nahas
from nahas_figures.drawing import draw_leaderboard
from nahas_figures.intervals import ScoreInterval

BARS = simulate_frame(1200, process="ar1", phi=0.3)
PANEL = {"A": BARS, "B": simulate_frame(1200, seed=1)}
SETTINGS = {
    **INLINE_RIDGE_SETTINGS,
    "split.folds": 2,
    "study.seeds": [3, 5],
    "study.grid": {"window.horizon": [1, 2], "window.size": [4, 8]},
    "study.benchmark": "window.size=4",
}


def test_table_forecasts_and_figures_of_a_panel_study_agree():
    study = nahas.study(PANEL, SETTINGS)
    table, forecasts = study.table().set_index(["comparison", "name"]), study.forecasts()
    squares = forecasts.assign(
        error=((forecasts.actual - forecasts.forecast) / forecasts["last"]) ** 2,
        naive=(forecasts.actual / forecasts["last"] - 1) ** 2,
    )
    sums = squares.groupby(["comparison", "candidate"])[["error", "naive"]].sum()
    assert table.return_r2.to_dict() == pytest.approx((1 - sums.error / sums.naive).to_dict())
    assert [sorted(set(forecasts[name])) for name in ("fold", "seed", "symbol")] == [
        [1, 2],
        [3, 5],
        ["A", "B"],
    ]
    assert table.benchmark_gain.dropna().tolist() == study.pairwise().gain.tolist()
    assert pd.read_csv(io.StringIO(study.table("csv"))).rmse.tolist() == pytest.approx(
        table.rmse.tolist()
    )

    comparison = study.comparisons[1]
    (axes,) = study.plot("leaderboard", comparison.name).axes
    values = [container.lines[0].get_xdata()[0] for container in axes.containers]
    assert values == pytest.approx([100 * row.return_r2 for row in comparison.leaderboard])
    final_value = study.plot("cumulative_loss", comparison.name).axes[0].lines[0].get_ydata()[-1]
    assert final_value == pytest.approx(100 * comparison.evaluation.test.return_r2)
    with pytest.raises(nahas.NahasError, match=r"window\.horizon=1"):
        study.plot("equity")


def test_exported_table_and_figures_compile():
    grid = {"study.grid": {"window.size": [4, 8]}, "distribution.method": "conformal"}
    study = nahas.study(BARS, SETTINGS | grid | {"split.folds": 1})
    paths = invoke_cli("export", study.study, "--figures", "figures").split()
    names = {"forecasts", "cumulative_loss", "leaderboard", "calibration", "equity"}
    assert {Path(path).name for path in paths} == {
        f"{name}.{extension}" for name in names for extension in ("pdf", "png")
    }
    body = study.table("latex") + "".join(rf"\includegraphics{{figures/{name}}}" for name in names)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    Path("paper.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
    command = [find_program("pdflatex"), "-interaction=nonstopmode", "paper.tex"]
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_run_figures_show_its_results():
    run = nahas.train(PANEL, INLINE_RIDGE_SETTINGS)
    assert (
        run.plot("equity").axes[0].lines[1].get_ydata().tolist() == nahas.backtest(run).equity.net
    )
    assert run.plot("forecasts").axes[0].lines[0].get_ydata() == pytest.approx(BARS.close[-100:])
    for name, message in [("calibration", "requires a distribution"), ("equty", "equity")]:
        with pytest.raises(nahas.NahasError, match=message):
            run.plot(name)
    Path("file").touch()
    with pytest.raises(nahas.NahasError, match="Cannot write"):
        nahas.export_figures(run, "file")


@pytest.mark.parametrize("values", [[1, -1e9], [1, 0.5, -3e3, -1e9], [1, -3e3, -4e3, -1e9]])
def test_diverged_candidates_do_not_flatten_the_axis(values):
    rows = [
        ScoreInterval(name="a", value=value, half_width=1 + abs(value) / 10) for value in values
    ]
    assert np.ptp(draw_leaderboard(rows).axes[0].get_xlim()) < 5


def test_names_are_not_parsed_as_math():
    figure = draw_leaderboard([ScoreInterval(name=r"$\undefined{$", value=1, half_width=1)])
    assert figure._repr_png_().startswith(b"\x89PNG")
