"""A 2,000-job ridge study on one worker: time per job, and the coordinator's memory over time."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

STUDY_CONFIG = """
data = { source = "simulated", process = "ar1", bars = 3000 }
model.name = "ridge"
study.workers = 1
study.grid.window.size = [4, 6, 8, 10, 12, 14, 16, 18]
study.grid.model.penalty = [0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30]
"""


def main(home):
    (home / "s.toml").write_text(STUDY_CONFIG)
    command = [sys.executable, "-m", "nahas_core", "study", home / "s.toml"]
    for label in ("first", "resumed"):
        start_time, checkpoints = time.perf_counter(), [*range(250, 2000, 250)] * (label == "first")
        environment = os.environ | {"NAHAS_HOME": str(home)}
        study = psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        while checkpoints and study.poll() is None:
            if len(list(home.glob("runs/*"))) >= checkpoints[0]:
                rss_megabytes = study.memory_info().rss >> 20
                print(
                    f"{checkpoints.pop(0)} jobs: {rss_megabytes} MB "
                    f"at {time.perf_counter() - start_time:.1f} s"
                )
            time.sleep(0.5)
        summary = study.communicate()[0].splitlines()[-2]
        seconds = time.perf_counter() - start_time
        print(f"{label}: {seconds:.1f} s, {seconds / 2:.1f} ms per job. {summary}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
