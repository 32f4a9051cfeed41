"""Each command and its Python function, on 2,000 bars of a file, on all of it, and on ten times it.

python tests/benchmarks/commands.py ../shared/data/candles/BTCUSDT_5m.csv.gz

The long series repeats the file's bars, alternately inverted, so that the price stays in range.
"""

import os
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import pandas as pd
from harness import NAHAS_COMMAND, measure_peak_memory, print_table

import nahas_core as nahas

RIDGE = {"model.name": "ridge"}
GAMLSS = {"model.name": "gamlss"}
CONFORMAL = RIDGE | {"distribution.method": "conformal"}


def extend_series(bars, repeat_count):
    segments, step = [bars], bars.time.diff().median()
    for index in range(1, repeat_count):
        segment, last = bars.copy(), segments[-1].iloc[-1]
        prices = ["open", "high", "low", "close"]
        relative = bars[prices] / bars.open[0]
        inverted = 1 / relative[["open", "low", "high", "close"]]
        segment[prices] = last.close * (inverted if index % 2 else relative).to_numpy()
        segment["time"] += last.time + step - bars.time[0]
        segments.append(segment)
    return pd.concat(segments)


def format_set_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def build_jobs():
    """Return each job's command-line arguments and the equivalent Python call."""
    run, other_run = (
        nahas.train("p.csv", RIDGE | {"window.size": window_size}).run for window_size in (96, 8)
    )
    nahas.export(run).to_csv("f.csv", index=False)
    nahas.promote(other_run, "prod")
    study = RIDGE | {"window.size": 8, "split.folds": 3}
    finetune = {"split.train": 0.5, "split.validation": 0.3}
    sweep = RIDGE | {"study.grid": {"window.size": [3, 5]}}
    return {
        "data show": (["p.csv"], lambda: nahas.data_show("p.csv")),
        "data export": (["p.csv"], lambda: nahas.data_export("p.csv")),
        "data import": (["p.csv", "--symbol=A"], lambda: nahas.data_import("p.csv", symbol="B")),
        "train, ridge": (
            ["p.csv", *format_set_options(RIDGE)],
            lambda: nahas.train("p.csv", RIDGE),
        ),
        "train, conformal": (
            ["p.csv", *format_set_options(CONFORMAL)],
            lambda: nahas.train("p.csv", CONFORMAL),
        ),
        "train, gamlss": (
            ["p.csv", *format_set_options(GAMLSS)],
            lambda: nahas.train("p.csv", GAMLSS),
        ),
        "study, 3 folds": (
            ["p.csv", *format_set_options(study), "--set=study.seeds=0"],
            lambda: nahas.study("p.csv", study | {"study.seeds": 1}),
        ),
        "flexibility, 2 values": (
            ["p.csv", *format_set_options(RIDGE), "--sweep=window.size=[2, 4]"],
            lambda: nahas.flexibility("p.csv", sweep),
        ),
        "finetune": (
            [other_run, *format_set_options(finetune)],
            lambda: nahas.finetune(other_run, None, finetune),
        ),
        "predict": ([run], lambda: nahas.predict(run)),
        "live, once": ([run, "--once"], lambda: nahas.live("prod", once=True)),
        "live, replaying the test": (
            [run, "--replay=p.csv"],
            lambda: nahas.live(run, replay="p.csv"),
        ),
        "judge": (["f.csv"], lambda: nahas.judge("f.csv")),
        "compare": ([run, other_run], lambda: nahas.compare([run, other_run])),
        "export": ([run], lambda: nahas.export(run)),
        "show": ([run], lambda: nahas.show(run)),
        "promote": ([run, "prod"], lambda: nahas.promote(other_run, "prod")),
        "rollback": (["prod"], lambda: nahas.rollback("prod")),
        "runs": ([], nahas.runs),
    }


def measure_commands(bars):
    with tempfile.TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
        os.environ["NAHAS_HOME"] = temporary_directory
        bars.to_csv("p.csv", index=False)
        cells = {}
        for name, (arguments, function) in build_jobs().items():
            peak_bytes, seconds = measure_peak_memory(
                *NAHAS_COMMAND, *name.partition(",")[0].split(), *arguments
            )
            start_time = time.perf_counter()
            function()
            cells[name] = (
                f"{seconds:.1f} ({time.perf_counter() - start_time:.2f}), {peak_bytes / 1e6:.0f} MB"
            )
        largest_report_bytes = max(path.stat().st_size for path in Path().rglob("*.html"))
        return cells | {"The largest report": f"{largest_report_bytes / 1e6:.1f} MB"}


if __name__ == "__main__":
    os.environ.pop("NAHAS_DATABASE_URL", None)
    source_bars = nahas.data_export(sys.argv[1])
    columns = {
        f"{len(bars):,} bars": measure_commands(bars)
        for bars in (source_bars[:2000], source_bars, extend_series(source_bars, 10))
    }
    rows = [
        [name, *(column[name] for column in columns.values())] for name in columns["2,000 bars"]
    ]
    print_table("Seconds for the command (and its function), peak memory", ["Job", *columns], rows)
