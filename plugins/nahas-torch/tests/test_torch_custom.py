"""Users' own modules, passed as objects or as FILE.py:NAME."""

import runpy
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
from support import run_cli, run_cli_json, simulate_frame
from torch import nn

import nahas_core as nahas

INLINE_ENGINE = {"study.engine": "inline"}
SETTINGS = INLINE_ENGINE | {"window.size": 12, "train.epochs": 3, "train.learning_rate": 0.01}
BARS = simulate_frame(1500, process="ar1", phi=0.4)
MODEL_SOURCE = """
from torch import nn

WIDTH = 8

class Net(nn.Module):
    def __init__(self, channel_count):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(channel_count, WIDTH), nn.BatchNorm1d(WIDTH))

    def forward(self, inputs):
        return self.layers(inputs[:, -1])
"""


def load_class(source):
    """Write `source` to net.py, and return its class, as a script's `__main__` would define it."""
    Path("net.py").write_text(source)
    return runpy.run_path("net.py", run_name="__main__")["Net"]


class CausalGru(nn.Module):
    is_causal = True

    def __init__(self, channel_count, bidirectional=False):
        super().__init__()
        self.gru = nn.GRU(channel_count, 8, batch_first=True, bidirectional=bidirectional)

    def forward(self, inputs):
        return self.gru(inputs)[0]


def test_buffers_are_restored_and_replay_equals_backtest():
    model = load_class(MODEL_SOURCE)
    run = nahas.train(BARS, SETTINGS, model=model)
    assert (run.setup.model, run.config["train"]["supervision"]) == ("Net", "last")
    assert run.verdict.label == "skill"
    status = nahas.live(run.run, settings=INLINE_ENGINE, model=model, replay=BARS, bars=20)
    expected = list(nahas.export(run.run).forecast[:20])
    assert [item.forecast for item in status.forecasts] == pytest.approx(expected, rel=1e-6)


def test_stored_run_needs_the_same_source():
    run = nahas.train(BARS, SETTINGS, model=load_class(MODEL_SOURCE)).run
    with pytest.raises(nahas.NahasError, match="Pass it again"):
        nahas.predict(run, BARS, INLINE_ENGINE)
    Path("copy.py").write_text(f"# A comment changes nothing.\n{MODEL_SOURCE}")
    assert nahas.predict(run, BARS, INLINE_ENGINE, model="copy.py:Net").run == run
    for old, new in [("WIDTH = 8", "WIDTH = 9"), ("inputs[:, -1]", "inputs[:, -2]")]:
        Path("copy.py").write_text(MODEL_SOURCE.replace(old, new))
        with pytest.raises(nahas.NahasError, match="code of Net differs"):
            nahas.predict(run, BARS, INLINE_ENGINE, model="copy.py:Net")


def test_partial_is_a_network_in_a_file_that_imports_sklearn():
    source = "import functools\nnarrow = functools.partial(Net)\ndef score():\n    import sklearn\n"
    Path("net.py").write_text(MODEL_SOURCE + source)
    run = nahas.train(BARS, SETTINGS | {"train.epochs": 0}, model="net.py:narrow")
    assert run.setup.framework == "torch"


def test_job_ids_follow_the_source():
    def plan_job_ids(source):
        Path("net.py").write_text(source)
        study = nahas.study(BARS, SETTINGS, models={"mine": "net.py:Net"}, dry_run=True)
        return [job.run for job in study.planned]

    assert plan_job_ids(MODEL_SOURCE) == plan_job_ids(f"\n{MODEL_SOURCE}")
    assert plan_job_ids(MODEL_SOURCE) != plan_job_ids(MODEL_SOURCE.replace("= 8", "= 9"))


def test_sequence_supervision_needs_opt_in_and_causality():
    assert nahas.train(BARS, SETTINGS, model=CausalGru).config["train"]["supervision"] == "sequence"
    with pytest.raises(nahas.NahasError, match="is not causal"):
        nahas.train(BARS, SETTINGS, model=partial(CausalGru, bidirectional=True))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Linear(5, 1), "Pass the class"),
        (nn.Linear, "missing a required argument"),
        (lambda: nn.Flatten(0), r"must map \[batch, time, channel\]"),
        (42, "model must be a name"),
        ("absent.py:Net", "existing file"),
    ],
)
def test_invalid_model_is_refused(model, message):
    with pytest.raises(nahas.NahasError, match=message):
        nahas.train(BARS, SETTINGS, model=model)


def test_command_line_trains_a_file_and_reports_its_failing_line(prices):
    Path("net.py").write_text(MODEL_SOURCE)
    arguments = (
        "train",
        prices,
        "--model=net.py:Net",
        "--set=window.size=12",
        "--set=train.epochs=1",
    )
    assert run_cli_json(*arguments)["setup"]["model"] == "Net"
    Path("net.py").write_text(MODEL_SOURCE.replace("inputs[:, -1]", "inputs[:, -1, :2]"))
    assert "net.py, line 12 (`return self.layers" in run_cli(*arguments, status=2).stderr


def test_script_sends_its_class_to_workers(prices):
    study = f"""
import nahas_core as nahas
settings = {{"window.size": 12, "train.epochs": 1, "split.folds": 1, "study.workers": 1}}
result = nahas.study({str(prices)!r}, settings, models={{"my net": Net, "Ridge": "ridge"}})
print(sorted(row.name for row in result.leaderboard))
"""
    Path("script.py").write_text(MODEL_SOURCE + study)
    output = subprocess.check_output([sys.executable, "script.py"], text=True)
    assert output == "['Ridge', 'my net']\n"
