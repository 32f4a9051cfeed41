"""The default LSTM with a Student t head against GARCH-t and seasonal HAR, on hourly candles.

python tests/benchmarks/heads.py {single,pooled,order_flow} FILE...

`single` trains on each file with the default split. `pooled` trains one model on all of them,
walking forward over three folds of 3,600 test bars. `order_flow` adds two inputs to `pooled`.
"""

import argparse
from pathlib import Path

import pandas as pd

import nahas_core as nahas

SETTINGS = {"model.head": "student_t", "study.engine": "inline"}
WALK_FORWARD = {
    "data.symbols": "all",
    "split.folds": 3,
    "split.test_size": 3600,
    "study.seeds": [0],
}
ORDER_FLOW = {"data.columns": ["open", "high", "low", "close", "volume", "imbalance", "trades"]}


def read_candles(path):
    candles = pd.read_csv(path)
    return candles.assign(imbalance=(2 * candles.taker_buy_volume / candles.volume - 1).fillna(0))


def print_scores(name, evaluation):
    scores = evaluation.distribution
    har = scores.baselines["har"]
    coverage_error = max(abs(value - float(level)) for level, value in scores.coverage.items())
    print(
        f"{name}: CRPS below GARCH-t {scores.baselines['garch'].crps_gain:.3%},",
        f"HAR {har.crps_gain:.3%} (DM {har.diebold_mariano.statistic:.1f}),",
        f"centered HAR {scores.baselines['har_centered'].crps_gain:.3%};",
        f"largest coverage error {coverage_error:.2%};",
        f"distribution {scores.verdict.label}, mean {evaluation.verdict.label}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["single", "pooled", "order_flow"])
    parser.add_argument("files", nargs="+", type=Path)
    arguments = parser.parse_args()
    panel = {path.name.partition("_")[0]: read_candles(path) for path in arguments.files}
    if arguments.mode == "single":
        for symbol, candles in panel.items():
            print_scores(symbol, nahas.train(candles, SETTINGS))
    else:
        overrides = ORDER_FLOW if arguments.mode == "order_flow" else {}
        study = nahas.study(panel, SETTINGS | WALK_FORWARD | overrides)
        evaluation = study.comparisons[0].evaluation
        print_scores("All", evaluation)
        for symbol, symbol_evaluation in evaluation.symbols.items():
            print_scores(symbol, symbol_evaluation)
