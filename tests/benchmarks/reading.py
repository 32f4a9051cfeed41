"""A million rows: Nahas on a clean and a Brazilian file, against pandas on the clean one."""

import statistics
import tempfile
import time
from pathlib import Path

import pandas as pd

import nahas_core as nahas


def main(directory):
    data_settings = {"source": "simulated", "bars": 10**6, "interval": "1m", "volatility": 5e-4}
    bars = nahas.data_export(None, {"data": data_settings | {"price": 4e4}})
    bars = bars.round(dict.fromkeys(bars.columns[1:], 2))
    iso_path, brazilian_path = directory / "clean.csv", directory / "brazilian.csv"
    bars.to_csv(iso_path, index=False, date_format="%Y-%m-%dT%H:%M:%SZ")
    bars.columns = ["Data", "Abertura", "Máxima", "Mínima", "Fechamento", "Volume"]
    csv_options = {
        "sep": ";",
        "decimal": ",",
        "date_format": "%d/%m/%Y %H:%M",
        "encoding": "cp1252",
    }
    bars[::-1].to_csv(brazilian_path, index=False, **csv_options)
    read_functions = {
        "pandas, leaving times as text": lambda: pd.read_csv(iso_path),
        "pandas": lambda: pd.read_csv(iso_path, parse_dates=["time"]),
        "nahas": lambda: nahas.data_export(iso_path),
        "nahas, Brazilian": lambda: nahas.data_export(brazilian_path),
    }
    durations_by_reader = {name: [] for name in read_functions}
    for _ in range(5):
        for name, read_file in read_functions.items():
            start_time = time.perf_counter()
            read_file()
            durations_by_reader[name].append(time.perf_counter() - start_time)
    for name, durations in durations_by_reader.items():
        print(f"{name}: {statistics.median(durations):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
