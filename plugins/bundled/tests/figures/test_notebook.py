"""Results in notebooks."""

import pytest
from bs4 import BeautifulSoup
from jupyter_client.manager import start_new_kernel
from support import INLINE_RIDGE_SETTINGS, simulate_frame

import nahas_core as nahas

BARS = simulate_frame(900)
STUDY_SETTINGS = {**INLINE_RIDGE_SETTINGS, "split.folds": 1, "study.seeds": [0]}


def test_user_text_is_escaped():
    name = "<img src=x>"
    run = nahas.judge(BARS[["time", "close"]].assign(**{name: BARS.close.shift()}))
    page = BeautifulSoup(run._repr_html_(), "html.parser")
    assert page.find("img") is None
    assert page.td.text == name


def test_panel_prediction_names_each_symbol():
    panel = {"A": BARS, "B": simulate_frame(900, seed=1)}
    run = nahas.train(panel, INLINE_RIDGE_SETTINGS)
    html = nahas.predict(run, panel, {"study.engine": "inline"})._repr_html_()
    rows = BeautifulSoup(html, "html.parser").select("tbody tr")
    assert [row.td.text.split()[0] for row in rows] == ["A", "B"]


def test_results_stand_for_their_ids():
    study = nahas.study(BARS, STUDY_SETTINGS)
    job, run = nahas.show(study.selected[0].runs[0]), nahas.train(BARS, INLINE_RIDGE_SETTINGS)
    assert nahas.show(study) == study
    assert nahas.show(job) == job
    assert nahas.promote(study, "best").run == job.run
    assert nahas.predict(run, BARS, {"study.engine": "inline"}).run == run.run
    assert nahas.compare([job, run]) == nahas.compare([job.run, run.run])
    assert nahas.export_latex(run) == nahas.export_latex(run.run)
    assert max(len(repr(result)) for result in (study, run, nahas.backtest(study))) < 120
    with pytest.raises(nahas.NahasError, match="got DataFrame"):
        nahas.predict(BARS)
    assert nahas.rm(run).runs == [run.run]


def test_kernel_displays_progress_tables_and_figures():
    BARS.to_csv("prices.csv", index=False)
    code = f"""
import nahas_core as nahas
study = nahas.study("prices.csv", {STUDY_SETTINGS!r}, progress=True)
display(study, study.plot("leaderboard"))
"""
    manager, client = start_new_kernel()
    messages = []
    try:
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    outputs = [message["content"].get("data", {}) for message in messages]
    html = "".join(output.get("text/html", "") for output in outputs)
    assert reply["content"]["status"] == "ok"
    assert '<progress value="1" max="1">' in html
    assert "Beats naive (StepM)" in html
    assert sum("image/png" in output for output in outputs) == 1
