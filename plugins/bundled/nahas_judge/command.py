"""The `judge` command: evaluate forecasts from another tool and store them as a run."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, get_args

from nahas_core.application import (
    DataSettings,
    Forecasts,
    Label,
    Overrides,
    Period,
    Workspace,
    evaluate_forecasts,
)
from nahas_core.plugin import MAX_SYMBOLS, NahasError, format_timestamp, is_same_symbol
from nahas_files.api import FileOptions, TableReader, open_tables
from nahas_judge.alignment import AlignedForecasts, align_forecasts
from nahas_judge.reader import ForecastTable, read_forecasts
from nahas_judge.results import JudgedSetup, JudgeResult, JudgeView
from nahas_study.api import Candidate, compare_candidates

if TYPE_CHECKING:
    import pandas as pd


def judge(
    forecasts: "str | PathLike[str] | pd.DataFrame",
    settings: Overrides = None,
    *,
    columns: Sequence[str] | None = None,
) -> JudgeResult:
    """Evaluate forecasts from any tool, and store the verdict and report as a run.

    `forecasts` is a path or DataFrame with `time`, `actual` and forecast columns, or the output of
    `export` or a Nixtla library. `settings` takes the `data` keys of the file source,
    `costs` and `verdict`. `columns` names the forecast columns; None detects them.
    """
    workspace = Workspace()
    config, frame = workspace.load_config(forecasts, settings)
    options = workspace.resolve_source_options(config.data)
    if not isinstance(options, FileOptions) or config.data.start or config.data.end:
        raise NahasError("judge reads a whole file. Unset data.source, data.start and data.end.")
    if isinstance(frame, Mapping):
        raise NahasError("judge reads one table. Concatenate the frames with a unique_id column.")
    readers = open_tables(options, frame)
    if len(readers) != 1:
        raise NahasError(f"{options.path} matches {len(readers)} files; judge needs exactly one.")
    table, aligned = _align_symbols(readers[0], columns, config.data)
    ablations = table.metadata["ablations"].split("; ") if "ablations" in table.metadata else []

    store, fee_bp, forecasts_by_name = workspace.store, config.costs.fee_bp, aligned.forecasts
    store.check_ready()
    limit = config.verdict.max_correlation
    evaluations = {
        name: evaluate_forecasts(column_forecasts, ablations, fee_bp, len(forecasts_by_name), limit)
        for name, column_forecasts in forecasts_by_name.items()
    }

    def get_rank_key(name: str) -> tuple[bool, int, float]:
        evaluation = evaluations[name]
        label_rank = min(2, get_args(Label).index(evaluation.verdict.label))
        is_suspect = evaluation.verdict.too_good or evaluation.verdict.label == "suspect"
        return is_suspect, label_rank, evaluation.test.return_mse or 0

    names = sorted(forecasts_by_name, key=get_rank_key)
    candidates = [
        Candidate(name, [[name]], ablations=ablations, max_correlation=limit)
        for name in names
        if len(names) > 1
    ]
    comparison = (
        compare_candidates("", candidates, lambda name, _: forecasts_by_name[name], None)[0]
        if candidates
        else None
    )
    best_forecasts = forecasts_by_name[names[0]]
    setup = JudgedSetup(
        model=names[0],
        data=table.name.removeprefix("The "),
        horizon=best_forecasts.actual.shape[1],
        test=Period(
            start=format_timestamp(best_forecasts.times[0, 0]),
            end=format_timestamp(best_forecasts.times[-1, -1]),
        ),
        columns_passed_over=[
            name for name in table.unassigned_labels if name not in forecasts_by_name
        ],
        origins_left_out=aligned.excluded_origin_count,
        drift_from="file" if "drift" in table.references else "judged_rows",
        ablations=ablations,
    )
    result = JudgeResult(
        **dict(evaluations[names[0]]),
        run=f"judged-{secrets.token_hex(5)}",
        setup=setup,
        leaderboard=[row.model_copy(update={"runs": []}) for row in comparison.leaderboard]
        if comparison
        else [],
        verdicts={name: evaluations[name].verdict for name in names},
    )
    return store.save_result(result, best_forecasts, {}, JudgeView().render_report)


def _align_symbols(
    reader: TableReader, columns: Sequence[str] | None, data: DataSettings
) -> tuple[ForecastTable, AlignedForecasts]:
    """Align each symbol's rows. Return the first one's table, and a panel if there are several."""

    def align_table(symbol_reader: TableReader) -> tuple[ForecastTable, AlignedForecasts]:
        table = read_forecasts(symbol_reader, columns)
        changes = table.metadata.get("changes", "")
        return table, align_forecasts(
            table, changes if changes in ("absolute", "returns") else data.changes
        )

    readers = {} if reader.options.symbol else reader.split_by_symbol()
    if len(readers) < 2:
        return align_table(reader)
    symbols = sorted(readers)
    if isinstance(data.symbols, tuple):
        symbols = [
            name for name in symbols if any(is_same_symbol(name, item) for item in data.symbols)
        ]
    if not 0 < len(symbols) <= MAX_SYMBOLS:
        raise NahasError(
            f"data.symbols must select 1 to {MAX_SYMBOLS:,} symbols; got {len(symbols):,}."
        )
    results = {}
    for symbol in symbols:
        try:
            results[symbol] = align_table(readers[symbol])
        except NahasError as error:
            raise NahasError(f"{symbol}: {error}") from None
    table, first = results[symbols[0]]
    members = {symbol: aligned for symbol, (_, aligned) in results.items()}
    if (
        len(
            {next(iter(aligned.forecasts.values())).actual.shape[1] for aligned in members.values()}
        )
        > 1
    ):
        raise NahasError("The symbols have different horizons. Judge each with data.symbol.")
    forecasts = {
        name: Forecasts.stack_symbols(
            {symbol: members[symbol].forecasts[name] for symbol in symbols}, symbols
        )
        for name in first.forecasts
        if all(name in aligned.forecasts for aligned in members.values())
    }
    if not forecasts:
        raise NahasError("No forecast column has values for every symbol. Set data.symbols.")
    excluded_count = sum(aligned.excluded_origin_count for aligned in members.values())
    return table, replace(first, forecasts=forecasts, excluded_origin_count=excluded_count)
