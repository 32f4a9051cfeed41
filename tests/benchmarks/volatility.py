"""A model's distribution against seasonal HAR and GARCH-t, walking forward over five folds.

python tests/benchmarks/volatility.py FILE... [--set KEY=VALUE]...

The model is gamlss, and a fold has 2,160 test bars. The FILEs `sp500` and `nasdaq` are the daily
indices that ship with arch, with 500 test bars in a fold.
"""

import argparse
from pathlib import Path

from arch.data import nasdaq, sp500

import nahas_core as nahas

INDICES = {"sp500": sp500, "nasdaq": nasdaq}
SETTINGS = {"model.name": "gamlss", "study.seeds": [0], "study.engine": "inline"}
COLUMNS = [
    "File",
    "CRPS below HAR",
    "Diebold-Mariano",
    "CRPS below GARCH-t",
    "QLIKE below HAR",
    "50% coverage",
    "90% coverage",
    "1% VaR exceeded",
    "Distribution",
    "Mean",
]


def evaluate_file(path, overrides):
    data, test_size = (INDICES[path].load(), 500) if path in INDICES else (path, 2160)
    study = nahas.study(data, SETTINGS | {"split.test_size": test_size} | overrides)
    evaluation = study.comparisons[0].evaluation
    scores = evaluation.distribution
    har = scores.baselines["har"]
    return [
        Path(path).name,
        f"{har.crps_gain:.2%}",
        f"{har.diebold_mariano.statistic:.1f}",
        f"{scores.baselines['garch'].crps_gain:.2%}",
        f"{har.qlike - scores.qlike:.3f}",
        *(f"{scores.coverage[level]:.1%}" for level in ("0.5", "0.9")),
        f"{scores.var['0.01'].rate:.2%}",
        scores.verdict.label,
        evaluation.verdict.label,
    ]


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for path in arguments.files:
        print_row(evaluate_file(path, dict(setting.split("=", 1) for setting in arguments.set)))
