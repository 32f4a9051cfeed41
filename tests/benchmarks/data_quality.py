"""The CPU time of the quality check, relative to reading a CSV file of a million bars.

python tests/benchmarks/data_quality.py
"""

import tempfile
import time
import timeit
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from nahas_core.data.quality import check_quality
from nahas_core.data.simulated import SimulatedOptions, simulate_market
from nahas_files.options import FileOptions
from nahas_files.reading import read_source


def measure_seconds(function):
    return min(timeit.repeat(function, timer=time.process_time, number=1, repeat=5))


candles = simulate_market(SimulatedOptions(bars=1_000_000, interval="1m", process="garch"))
with tempfile.TemporaryDirectory() as directory:
    path = Path(directory, "prices.csv")
    columns = {name: values.round(4) for name, values in candles.columns.items()}
    table = pa.table({"time": candles.times.astype("datetime64[ms]"), **columns})
    pyarrow.csv.write_csv(table, path)
    read_seconds = measure_seconds(lambda: read_source(FileOptions(path=str(path))))
check_seconds = measure_seconds(lambda: check_quality(candles, "close", True))
print(f"read {read_seconds:.3f} s, check {check_seconds:.3f} s: {check_seconds / read_seconds:.1%}")
