"""Nahas against peer libraries, on the same bars, network, allocator and cores. Prints Markdown.

python tests/benchmarks/speed.py [ROW ...] --darts PY --neuralforecast PY --keras PY

This interpreter needs nahas-torch and psutil, and the one for Keras needs nahas-keras. Runs are
interleaved, with one seed per round; the ± of a test error is its standard deviation over seeds.
"""

import argparse
import os
import tempfile
from contextlib import chdir

from harness import CORE_COUNT
from live_rows import benchmark_live, benchmark_live_panel
from signals import SIGNALS
from speed_rows import (
    benchmark_commands,
    benchmark_keras,
    benchmark_lstm,
    benchmark_memory,
    benchmark_transformer,
)
from trained_rows import benchmark_panel, benchmark_study, benchmark_train, benchmark_train_sequence

#: Each row, and the peers' interpreters that it needs.
ROWS = {
    "train": (benchmark_train, "darts"),
    "train_sequence": (benchmark_train_sequence, "darts"),
    "lstm": (benchmark_lstm, "darts", "neuralforecast"),
    "transformer": (benchmark_transformer, "darts"),
    "keras": (benchmark_keras, "keras"),
    "study": (benchmark_study, "darts"),
    "live": (benchmark_live, "darts", "neuralforecast"),
    "live_panel": (benchmark_live_panel, "darts"),
    "panel": (benchmark_panel, "darts"),
    "commands": (benchmark_commands, "darts"),
    "memory": (benchmark_memory,),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; default all")
    for peer in ("darts", "neuralforecast", "keras"):
        parser.add_argument(f"--{peer}", metavar="PY", type=os.path.abspath)
    parser.add_argument("--repeats", type=int, default=3, help="rounds; default 3")
    parser.add_argument("--epochs", type=int, default=2, help="of 50 updates each; default 2")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu", help="of the updates")
    parser.add_argument("--signal", choices=SIGNALS, default="threshold", help="of train and study")
    parser.add_argument("--bars", type=int, default=40_000, help="of train and study")
    parser.add_argument("--peer-jobs", type=int, default=24, help="of the study's 24; scaled up")
    parser.add_argument("--symbols", type=int, default=100, help="of panel")
    parser.add_argument(
        "--peer-threads", type=int, nargs="+", default=sorted({1, CORE_COUNT}), metavar="COUNT"
    )
    options = parser.parse_args()
    rows = options.rows or list(ROWS)
    for row in rows:
        if row not in ROWS:
            parser.error(f"{row} is not one of {', '.join(ROWS)}")
        for peer in ROWS[row][1:]:
            if not getattr(options, peer):
                parser.error(f"{row} needs --{peer}")
    os.environ.pop("NAHAS_DATABASE_URL", None)
    for row in rows:
        with tempfile.TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
            os.environ["NAHAS_HOME"] = temporary_directory
            ROWS[row][0](options)


if __name__ == "__main__":
    main()
