"""`show` and `export`."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from nahas_core.contracts.commands import (
    CommandRegistry,
    ResultReference,
    call_command,
    get_result_id,
)
from nahas_core.reporting.run import ResultView
from nahas_core.store.results import ResultStore

if TYPE_CHECKING:
    import pandas as pd


def get_view(kind: str) -> ResultView[Any]:
    """Return the view of the results of `kind`."""
    view: ResultView[Any] = resolve_name(CommandRegistry().get_result_type(kind).view)()
    return view


def load_result(store: ResultStore, reference: ResultReference) -> tuple[ResultView[Any], Any]:
    """Return the result that `reference` identifies, after its view."""
    name = get_result_id(reference)
    if owner := CommandRegistry().find_id_owner(name):
        view = get_view(owner.name)
        return view, view.load_result(store, name)
    result = store.load_result(name)
    return get_view(result.kind), result


def show(run: ResultReference) -> Any:
    """Return a stored result. `run` is the id of a run or study, a prefix, a name or `latest`."""
    store = ResultStore()
    view, result = load_result(store, run)
    return view.attach_report(store, result)


def export_latex(run: ResultReference) -> str:
    """Return a study's leaderboard, or a run's baselines, as LaTeX tables that need booktabs."""
    view, result = load_result(ResultStore(), run)
    return view.render_latex(result)


def export(run: ResultReference, *, live: bool = False) -> "pd.DataFrame":
    """Return a run's test forecasts, one row per origin and step, or a study's leaderboard.

    With `live`, return the forecasts that the `live` command stored under this name or run.
    """
    if live:
        return cast("pd.DataFrame", call_command("export_live", get_result_id(run)))
    store = ResultStore()
    view, result = load_result(store, run)
    return view.build_frame(store, result)
