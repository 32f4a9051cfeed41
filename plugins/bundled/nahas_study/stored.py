"""The test forecasts of a stored study's comparisons."""

from collections.abc import Iterator

from nahas_core.application import Forecasts, ResultStore
from nahas_study.leaderboard import Comparison
from nahas_study.selection import find_test_keys
from nahas_study.tables import mark_ablation


def iterate_test_forecasts(
    store: ResultStore, comparison: Comparison
) -> Iterator[tuple[str, Forecasts]]:
    """Yield the name and the test forecasts, over all folds and seeds, of each leaderboard row."""
    candidates = comparison.restore_candidates()
    keys = find_test_keys(candidates, store.load_forecasts)
    for row, candidate in zip(comparison.leaderboard, candidates, strict=True):
        yield (
            mark_ablation(row.name, row),
            candidate.load_test_forecasts(store.load_forecasts, keys),
        )


def load_selected_forecasts(store: ResultStore, comparison: Comparison) -> Forecasts:
    """Return the test forecasts of the candidate that each fold of `comparison` selected."""
    return Forecasts.concatenate_folds(
        [
            Forecasts.stack_seeds([store.load_forecasts(run, "test") for run in selection.runs])
            for selection in comparison.selected
        ]
    )
