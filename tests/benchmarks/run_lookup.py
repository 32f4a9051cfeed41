"""How filtering scales from 200 to 10,000 runs, and how a chart of a million bars responds.

Needs nahas-dashboard, httpx2 and Chromium. The stores are timed in alternation.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import httpx2
from harness import print_table

sys.path.append(str(Path(__file__).parent.parent))

from browser import open_browser
from dashboard_support import insert_run_copies, serve_dashboard
from support import INLINE_RIDGE_SETTINGS, NAHAS_COMMAND, simulate_frame

import nahas_core as nahas

RUN_COUNTS = 200, 10_000
QUERIES = {
    "A third match": (["symbol=COIN1"], "-created"),
    "100 match": (["tag=batch0"], "-created"),
    "None match": (["symbol=ABSENT"], "-created"),
    "Two conditions, sorted by score": (["model=ridge", "window.size>=32"], "-return_r2"),
    "Substring": (["tag~batch1"], "-created"),
}


def time_call(function, *arguments, **options):
    start_time = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start_time


def compare_stores(measure, round_count):
    rounds = [[measure(run_count) for run_count in RUN_COUNTS] for _ in range(round_count)]
    small, large = map(median, zip(*rounds, strict=True))
    return f"{1000 * small:,.0f} ms; {1000 * large:,.0f} ms ({large / small:.2f}×)"


def measure_filters(directory):
    with ExitStack() as stack:
        urls, client = {}, stack.enter_context(httpx2.Client(timeout=120, trust_env=False))
        for run_count in RUN_COUNTS:
            os.environ["NAHAS_HOME"] = str(directory / str(run_count))
            if not Path(os.environ["NAHAS_HOME"]).exists():
                run_id = nahas.train(simulate_frame(), INLINE_RIDGE_SETTINGS).run
                insert_run_copies(run_id, range(run_count - 1))
            urls[run_count] = stack.enter_context(serve_dashboard())
        for name, (where, sort) in QUERIES.items():

            def time_page(run_count, parameters={"where": where, "sort": sort}):  # noqa: B006
                response = client.get(urls[run_count], params=parameters).raise_for_status()
                return response.elapsed.total_seconds()

            def time_command(run_count, where=where, sort=sort):
                command = [*NAHAS_COMMAND, "runs", f"--sort={sort}"]
                command += [f"--where={condition}" for condition in where]
                environment = os.environ | {"NAHAS_HOME": str(directory / str(run_count))}
                options = {"env": environment, "check": True, "capture_output": True}
                return time_call(subprocess.run, command, **options)

            yield [name, compare_stores(time_page, 41), compare_stores(time_command, 3)]

        def time_search(run_count):
            response = client.get(urls[run_count], params={"search": "batch1"})
            return response.raise_for_status().elapsed.total_seconds()

        yield ["Search box", compare_stores(time_search, 41), ""]


def measure_chart(directory):
    os.environ["NAHAS_HOME"] = str(directory / "bars")
    if not nahas.data_list():
        nahas.data_import(simulate_frame(1_000_000, volatility=0.001), symbol="LONG")
    with serve_dashboard() as url, open_browser() as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        start_time = time.perf_counter()
        page.goto(f"{url}data/series?venue=file&symbol=LONG&interval=1h")
        page.wait_for_selector(".chart .trace", state="attached")
        load_seconds = time.perf_counter() - start_time
        script = """(chart, range) => new Promise((resolve) => {
            chart.once("plotly_restyle", resolve);
            Plotly.relayout(chart, { "xaxis.range": range });
        })"""
        zoom_seconds = [
            time_call(page.locator(".chart").evaluate, script, ["2021-01-01", f"{year}-01-01"])
            for year in (2120, 2080, 2050, 2030, 2022)
        ]
    return [[f"{load_seconds:.1f} s", f"{median(zoom_seconds):.2f} s"]]


if __name__ == "__main__":
    os.environ.pop("NAHAS_DATABASE_URL", None)
    with tempfile.TemporaryDirectory() as temporary_directory:
        # An argument names a directory that keeps the stores for the next time.
        root = Path(sys.argv[1] if len(sys.argv) > 1 else temporary_directory)
        header = ["Filter", "Page", "`runs --where`"]
        print_table("200; 10,000 runs", header, list(measure_filters(root)))
        print_table("A million bars", ["First drawn", "Zoom"], measure_chart(root))
