"""`plot` and `export_figures`."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path

from matplotlib.figure import Figure

from nahas_core.application import (
    Evaluation,
    Forecasts,
    ResultReference,
    ResultStore,
    ScoredResult,
    compute_equity,
    compute_sign_signals,
    load_result,
    simulate_trading,
)
from nahas_core.plugin import NahasError, suggest_name
from nahas_figures import drawing
from nahas_figures.canvas import save_figure
from nahas_figures.intervals import ScoreInterval, compute_score_interval
from nahas_study.api import (
    Comparison,
    StudyResult,
    iterate_test_forecasts,
    load_selected_forecasts,
)

FIGURE_NAMES = ("forecasts", "cumulative_loss", "leaderboard", "calibration", "equity")


@dataclass(frozen=True, kw_only=True)
class _FigureSource:
    """A run, or the selected pipeline of one comparison of a study."""

    name: str
    evaluation: Evaluation
    load_test: Callable[[], Forecasts]
    compute_intervals: Callable[[], list[ScoreInterval]]

    def draw_figure(self, name: str) -> Figure | None:
        """Return the figure `name`, or None if the result has no data for it."""
        if name == "leaderboard":
            return drawing.draw_leaderboard(self.compute_intervals())
        if name == "calibration":
            scores = self.evaluation.distribution
            return drawing.draw_calibration(scores) if scores else None
        test = self.load_test()
        if name == "forecasts":
            return drawing.draw_forecasts(test)
        if name == "cumulative_loss":
            return drawing.draw_cumulative_loss(test)
        costs = self.evaluation.costs
        ledger = simulate_trading(test, compute_sign_signals(test), costs.fee_bp) if costs else None
        if not (costs and ledger):
            return None
        return drawing.draw_equity(
            ledger.times,
            f"Sign rule after {costs.fee_bp:g} bp per side",
            compute_equity(ledger.gross_returns - ledger.fees),
            compute_equity(ledger.asset_returns),
        )


def _build_run_source(store: ResultStore, result: ScoredResult) -> _FigureSource:
    test = store.load_forecasts(result.run, "test")
    baselines = {
        name.replace("_", " "): replace(test, replicates=levels[None])
        for name, levels in test.baselines.items()
    }
    rows = [(result.setup.model, test), *baselines.items()]
    return _FigureSource(
        name="",
        evaluation=result,
        load_test=lambda: test,
        compute_intervals=lambda: [compute_score_interval(*row) for row in rows],
    )


def _compute_candidate_intervals(store: ResultStore, comparison: Comparison) -> list[ScoreInterval]:
    return [compute_score_interval(*row) for row in iterate_test_forecasts(store, comparison)]


def _load_sources(run: ResultReference) -> list[_FigureSource]:
    store = ResultStore()
    _, result = load_result(store, run)
    if isinstance(result, ScoredResult):
        return [_build_run_source(store, result)]
    if not isinstance(result, StudyResult):
        raise NahasError(f"run must be a run or a study; got a result of kind {result.kind!r}.")
    result.check_complete()
    sources = [
        _FigureSource(
            name=comparison.name,
            evaluation=comparison.evaluation,
            load_test=partial(load_selected_forecasts, store, comparison),
            compute_intervals=partial(_compute_candidate_intervals, store, comparison),
        )
        for comparison in result.comparisons
        if comparison.evaluation and comparison.leaderboard
    ]
    if not sources:
        raise NahasError(f"{result.study} selected nothing. `nahas show {result.study}` says why.")
    return sources


def plot(run: ResultReference, name: str, comparison: str | None = None) -> Figure:
    """Return one Matplotlib figure of a stored run or study.

    Args:
        run: A run or study, or its id.
        name: `forecasts`, `cumulative_loss`, `leaderboard`, `calibration` or `equity`.
        comparison: The name of a comparison; required if a study has several.
    """
    if name not in FIGURE_NAMES:
        raise NahasError(f"There is no figure {name!r}. {suggest_name(name, FIGURE_NAMES)}")
    sources = _load_sources(run)
    matches = [source for source in sources if comparison in (None, source.name)]
    if len(matches) != 1:
        names = [source.name for source in sources]
        raise NahasError(f"comparison must be one of {names}; got {comparison!r}.")
    figure = matches[0].draw_figure(name)
    if figure is None:
        requirement = "a distribution" if name == "calibration" else "a target that is traded"
        raise NahasError(f"The figure {name!r} requires {requirement}, and this result has none.")
    return figure


def export_figures(run: ResultReference, directory: str | PathLike[str]) -> list[str]:
    """Write every figure of a run or study to `directory` as PDF and PNG; return the paths."""
    sources, paths = _load_sources(run), []
    output_directory = Path(directory).expanduser()
    for number, source in enumerate(sources, start=1):
        # LaTeX takes the first dot of a filename for its extension.
        slug = re.sub(r"[^A-Za-z0-9]+", "-", source.name)[:100].strip("-")
        prefix = f"{number}-{slug}-" if len(sources) > 1 else ""
        for name in FIGURE_NAMES:
            if (figure := source.draw_figure(name)) is None:
                continue
            for extension in ("pdf", "png"):
                path = output_directory / f"{prefix}{name}.{extension}"
                try:
                    output_directory.mkdir(parents=True, exist_ok=True)
                    save_figure(figure, path)
                except OSError as error:
                    raise NahasError(
                        f"Cannot write {path}: {error.strerror}. Pass a writable directory."
                    ) from None
                paths.append(str(path))
    return paths
