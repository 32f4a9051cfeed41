"""The DataFrames of a study."""

import json
from collections import defaultdict
from typing import TYPE_CHECKING

import pandas as pd

from nahas_core.application import (
    NahasError,
    ResultStore,
    RunResult,
    RunView,
    iterate_csv_blocks,
    render_latex_table,
)
from nahas_study.leaderboard import PairwiseTest
from nahas_study.pairwise import add_pairwise_tests, check_benchmark
from nahas_study.selection import get_metric
from nahas_study.tables import MULTIPLE_TESTING_NOTE, build_study_table, list_parameters

if TYPE_CHECKING:
    from nahas_study.results import StudyResult

_SCORE_FIELDS = (
    "rmse",
    "return_r2",
    "seed_spread",
    "p_value",
    "beats_persistence",
    "in_confidence_set",
)
_PAIRWISE_FIELDS = ("gain", "adjusted_p_value", "outcome")


def build_pairwise_frame(result: "StudyResult", benchmark: str | None) -> pd.DataFrame:
    """Return the stored tests of `result`, or new ones against `benchmark`."""
    result.check_complete()
    comparisons = result.comparisons
    if benchmark is not None:
        model_names = {
            name: model_name
            for comparison in comparisons
            for name, model_name in comparison.get_model_names().items()
        }
        check_benchmark(benchmark, model_names)
        comparisons = add_pairwise_tests(
            comparisons, benchmark, ResultStore().load_forecasts, get_metric(result.metric)
        )
    elif not result.config["study"].get("benchmark"):
        raise NahasError(
            f"{result.study} has no study.benchmark. Pass a candidate's name or model.name."
        )
    rows = [test.model_dump() for comparison in comparisons for test in comparison.pairwise]
    return pd.DataFrame(rows, columns=list(PairwiseTest.model_fields))


def build_leaderboard_frame(result: "StudyResult") -> pd.DataFrame:
    """Return one row per comparison and candidate, with its tests against the benchmark."""
    result.check_complete()
    if not result.leaderboard:
        raise NahasError(f"No configuration of {result.study} has finished. Run the study again.")

    def format_cell(value: object) -> object:
        return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value

    test_columns: dict[tuple[str, str], dict[str, object]] = defaultdict(dict)
    for test in (test for comparison in result.comparisons for test in comparison.pairwise):
        prefix = "benchmark_crps" if test.loss == "crps" else "benchmark"
        test_columns[test.comparison, test.name] |= {
            f"{prefix}_{field}": getattr(test, field) for field in _PAIRWISE_FIELDS
        }
    parameters = list_parameters(result.leaderboard)
    rows = [
        {
            "comparison": row.comparison,
            **{parameter: format_cell(row.values.get(parameter)) for parameter in parameters},
            f"validation_{result.metric}": row.validation,
            **{field: getattr(row, field) for field in _SCORE_FIELDS},
            **({} if row.crps is None else {"crps": row.crps, "crps_gain": row.crps_gain}),
            **{
                f"fold_{number}_return_r2": return_r2
                for number, return_r2 in enumerate(row.fold_return_r2, start=1)
            },
            "ablations": "; ".join(row.ablations),
            "name": row.name,
            "has_signal": row.has_signal,
            "rmse_seed_spread": row.rmse_seed_spread,
            **({} if row.crps is None else {"crps_seed_spread": row.crps_seed_spread}),
            **test_columns[row.comparison, row.name],
        }
        for row in result.leaderboard
    ]
    return pd.DataFrame(rows)


def format_table(result: "StudyResult", format: str) -> pd.DataFrame | str:
    """Return the leaderboard of all comparisons in `format`: `frame`, `csv` or `latex`."""
    if format not in ("frame", "csv", "latex"):
        raise NahasError(f"format must be 'frame', 'csv' or 'latex'; got {format!r}.")
    frame = build_leaderboard_frame(result)
    frame.insert(1, "name", frame.pop("name"))
    if format == "frame":
        return frame
    if format == "csv":
        return "".join(iterate_csv_blocks(frame))
    caption = f"Test scores; ± is the standard deviation over seeds. {MULTIPLE_TESTING_NOTE}"
    if any(comparison.pairwise for comparison in result.comparisons):
        caption += (
            " Each gain is the fraction of the benchmark's loss removed, with the two-sided "
            "Diebold-Mariano p-value after Holm's correction."
        )
    return render_latex_table(build_study_table(result.comparisons), caption)


def build_forecast_frame(result: "StudyResult") -> pd.DataFrame:
    """Return the test forecasts of every job of each leaderboard row, as `export` formats them."""
    result.check_complete()
    store, view, frames = ResultStore(), RunView[RunResult](), []
    for row in result.leaderboard:
        for run in map(store.load_trained_run, row.runs):
            labels = {
                "comparison": row.comparison,
                "candidate": row.name,
                "fold": run.setup.fold,
                "seed": run.setup.seed,
            }
            frame = view.build_frame(store, run)
            frames.append(frame.assign(**labels)[[*labels, *frame.columns]])
    if not frames:
        raise NahasError(f"No configuration of {result.study} has finished. Run the study again.")
    return pd.concat(frames, ignore_index=True)
