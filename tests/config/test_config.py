import re
import tomllib
from pathlib import Path

import pytest
from support import INLINE_RIDGE_SETTINGS, simulate_frame

import nahas_core as nahas
from nahas_core.application import Workspace
from nahas_core.config.settings import Config
from nahas_core.config.tree import parse_assignments


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window.sise": 4}, "Unknown key window.sise. Did you mean window.size?"),
        ({"windw.size": 4}, "Did you mean window?"),
        ({"epochs": 4}, "Did you mean train.epochs?"),
        ({"data.strat": "2020-01-01"}, "Did you mean data.start?"),
        ({"model.layers": [4]}, "Unknown key model.layers for ridge"),
        ({"model.name": "lsmt"}, "Did you mean lstm?"),
        ({"normalizer.y": "zscor"}, "normalizer.y should be 'anchored'"),
        ({"window.size": 10_001}, "less than or equal to 10000"),
        ({"window.horizon": 0}, "window.horizon should be greater"),
        ({"window": 3}, "window should be a table"),
        ({"split.train": 0.9}, "add up to less than 1"),
        ({"split.embargo": -1}, 'neither "auto" nor a count'),
        ({"train.learning_rate": float("nan")}, "train.learning_rate"),
        ({"data.start": "01/02/2020"}, "not a date like"),
        ({"data.start": "2031-01-01"}, "The data runs from 2020-01-01"),
        ({"data.timezone": "Mars/Olympus"}, "not a time zone"),
        ({"data.columns": ["clsoe"]}, "Did you mean close?"),
        ({"data.indicators": ["rsi(1)"]}, "rsi.period"),
        ({"data.indicators": ["rsi(14, 2)"]}, "takes only (period)"),
        ({"data.indicators": ["__import__('os').getcwd()"]}, "is not a call"),
        ({"model.name": "transformer", "model.heads": 5}, "heads (5) must divide width (64)"),
        ({"environments.troch": "python"}, "Did you mean torch?"),
    ],
)
def test_invalid_config_error_names_the_cause(settings, message, home):
    with pytest.raises(nahas.NahasError, match=re.escape(message)):
        nahas.train(simulate_frame(), {**INLINE_RIDGE_SETTINGS, **settings})
    assert not home.exists()


def test_assignments_parse_unquoted_values():
    assignments = [
        "data.end=2024-11-11",
        "data.indicators=rsi(14), macd(12, 26, 9)",
        "data.columns=[Close]",
    ]
    config, _ = Workspace().load_config(
        None, parse_assignments([*assignments, "train.learning_rate=1e-2"])
    )
    assert config.data.indicators == ("rsi(14)", "macd(12, 26, 9)")
    assert config.data.columns == ("close",)
    assert config.data.get_time_bounds() == (None, 1731369600000 - 1)
    assert config.train.learning_rate == 0.01


def test_paths_are_relative_to_the_config(tmp_path):
    directory = tmp_path / "odd [name]"
    directory.mkdir()
    simulate_frame().to_csv(directory / "a.csv", index=False)
    for path in ("a.csv", "*.csv"):
        (directory / "c.toml").write_text(f'\ufeff[data]\r\npath = "{path}"\r\n', encoding="utf-8")
        assert nahas.data_show(directory / "c.toml").rows == 600


def test_init_writes_defaults_and_does_not_overwrite(prices):
    path = nahas.init(data=prices)
    assert nahas.train(path, INLINE_RIDGE_SETTINGS).setup.rows == 600
    uncommented = re.sub(r"(?m)^# (?=\w+ = [^.]|\[)", "", path.read_text())
    tree = tomllib.loads(uncommented)
    for table in ("window", "split", "train", "costs", "study"):
        assert getattr(Config(**tree), table) == getattr(Config(), table)
    assert Config(**tree).distribution == Config(distribution={}).distribution
    with pytest.raises(nahas.NahasError, match="already exists"):
        nahas.init()
    assert Path("nahas.toml").read_text().count("prices.csv") == 1
