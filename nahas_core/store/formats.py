"""The version of stored results, and their upgrade to the current one."""

import json
from typing import Any

import sqlalchemy as sa

from nahas_core.config.symbols import infer_symbol
from nahas_core.contracts.commands import ResultReference, get_result_id
from nahas_core.contracts.errors import NahasError, NotFoundError
from nahas_core.store.database import Database

#: The version of a result's row and directory. docs/store.md describes it.
FORMAT_VERSION = 3

_FORMAT_2_NETWORKS = ("lstm", "transformer", "linear")
_SECOND_RULE_TESTS = (
    "weighted_diebold_mariano",
    "weighted_diebold_mariano_drift",
    "weighted_diebold_mariano_mean",
    "signal_mean",
)


def check_format(result_id: str, version: int) -> None:
    """Raise if the result `result_id` was stored by a later release."""
    if version > FORMAT_VERSION:
        raise NahasError(
            f"{result_id} has format {version}, and this Nahas reads up to {FORMAT_VERSION}. "
            "Upgrade Nahas."
        )


def upgrade_result(document: dict[str, Any], version: int) -> dict[str, Any]:
    """Return a run or study `document` of format `version` with the fields added since."""
    if "run" in document:
        document.setdefault("kind", "trained" if "train" in document else "judged")
        if "train" in document and "symbol" not in document["setup"]:
            _add_series_identity(document)
        distribution = document.get("config", {}).get("distribution", {})
        if version < 3 and distribution.get("method", "none") != "none":
            distribution["recalibrate"] = False
    for comparison in document.get("comparisons", []):
        comparison.setdefault("pairwise", [])
        document["config"]["study"].setdefault("benchmark", None)
    for owner in (document, *document.get("comparisons", [])):
        for row in owner.get("leaderboard", []):
            row |= {key: row.get(key) for key in ("rmse_seed_spread", "crps_seed_spread")}
    evaluations = [comparison["evaluation"] for comparison in document.get("comparisons", [])]
    for evaluation in filter(None, [document, *evaluations]):
        if "tests" in evaluation and "rule_version" not in evaluation["verdict"]:
            _upgrade_first_rule_evaluation(evaluation)
    if "train" in document.get("config", {}):
        training = document["config"]["train"]
        training.setdefault("supervision", "last")
        training.setdefault("cuda_graph", False)
        document["config"]["costs"] = {"slippage_bp": 0.0, "rule": "sign"} | document["config"][
            "costs"
        ]
        if "run" in document and document["config"]["model"]["name"] in _FORMAT_2_NETWORKS:
            document["config"]["model"].setdefault("head", "point")
        document["config"]["data"] = {"symbols": None, "pool": True} | document["config"]["data"]
        data = document["config"]["data"]
        if "clean" not in data:
            data.update(clean=False, calendar=None, resample=None, covariates=[])
            document["config"]["split"].update(validation_start=None, test_start=None)
            if data["source"] == "file":
                data.setdefault("adjust", False)
    return document


def _upgrade_first_rule_evaluation(evaluation: dict[str, Any]) -> None:
    """Add the fields that verdict rule 1 lacked to `evaluation`. Its labels stay as stored."""
    for verdict in (evaluation["verdict"], *evaluation.get("verdicts", {}).values()):
        verdict.update(rule_version=1, flags=["look_ahead"] if verdict["too_good"] else [])
    for name in _SECOND_RULE_TESTS:
        evaluation["tests"][name] = dict.fromkeys(("statistic", "p_value", "lags"))
    if evaluation["costs"]:
        evaluation["costs"].update(break_even_fee_standard_error_bp=None, trade_count=None)


def _add_series_identity(document: dict[str, Any]) -> None:
    """Add the symbol, and a stored series' interval and venue, from the run's other fields."""
    data, details = document["config"]["data"], document["details"]
    document["setup"]["symbol"] = (
        data.get("symbol") or details.get("Data, symbol") or infer_symbol(data.get("path") or "")
    )
    if data["source"] == "store":
        data["interval"] = data["interval"] or document["setup"]["interval"]
        data["venue"] = (
            data["venue"] or details.get("Data, series", "").partition(" from ")[2] or None
        )


def find_result(
    database: Database,
    time_column: sa.Column[int],
    name: ResultReference,
    *,
    noun: str,
    list_command: str,
) -> dict[str, Any]:
    """Return the upgraded result whose id is or uniquely starts with `name`.

    Args:
        database: The database to read.
        time_column: The column that orders the table of results, which decides `latest`.
        name: An id, an id prefix or `latest`.
        noun: What the table holds, for error messages.
        list_command: The command that lists the table, for error messages.
    """
    name, columns = get_result_id(name), time_column.table.c
    query = sa.select(columns.id, columns.format, columns.result).order_by(time_column.desc())
    if name == "latest":
        rows = database.read(query.limit(1))
    else:
        has_prefix = columns.id.startswith(name, autoescape=True)
        rows = database.read(query.where(has_prefix).limit(2)) if name else []
    if not rows:
        raise NotFoundError(
            f"There is no {noun} {name!r} in {database.name}. `{list_command}` lists them."
        )
    if len(rows) > 1:
        raise NahasError(f"{name!r} could be {rows[0].id} or {rows[1].id}. Give more of the id.")
    check_format(rows[0].id, rows[0].format)
    return upgrade_result(json.loads(rows[0].result), rows[0].format)
