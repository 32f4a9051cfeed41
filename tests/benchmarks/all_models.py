"""Every model with its defaults on one file, as a Markdown table. Needs every plugin.

python tests/benchmarks/all_models.py FILE [KEY=VALUE ...]
"""

import sys
import time

import nahas_core as nahas
from nahas_core.application import parse_overrides

POINT_MODELS = "ridge", "linear", "lstm", "gru", "tcn", "transformer", "lightgbm", "arima"
MODELS = [
    *({"name": name} for name in (*POINT_MODELS, "garch", "har", "gamlss", "chronos")),
    *({"name": "lstm", "head": head} for head in ("student_t", "quantile")),
]
COLUMNS = ["Model", "Return R²", "Verdict", "CRPS below HAR", "Distribution's verdict", "Seconds"]


def evaluate_model(path, settings):
    start_time = time.perf_counter()
    run = nahas.train(path, settings)
    scores = run.distribution
    return [
        ", ".join(f"`{value}`" for value in settings["model"].values()),
        f"{run.test.return_r2:.2%}",
        f"`{run.verdict.label}`",
        f"{scores.baselines['har'].crps_gain:.2%}" if scores else "",
        f"`{scores.verdict.label}`" if scores else "",
        f"{time.perf_counter() - start_time:.0f}",
    ]


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    for model in MODELS:
        print_row(evaluate_model(sys.argv[1], {"model": model} | parse_overrides(sys.argv[2:])))
