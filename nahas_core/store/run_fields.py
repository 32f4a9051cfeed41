"""The index that filters and sorts runs: one row for each value of each field of a run."""

import json
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from nahas_core.config.tree import flatten_config
from nahas_core.store.formats import upgrade_result
from nahas_core.store.schema import MAX_FIELD_LENGTH, run_fields, runs

_LIST_FIELDS = {"symbols": "symbol", "tags": "tag", "ablations": "ablation"}


def encode_field(value: Any) -> tuple[str, float | None]:
    """Return the `text` and `number` columns that represent the JSON `value`."""
    if type(value) in (int, float):
        return "", float(value)
    text = value if isinstance(value, str) else json.dumps(value)
    return text[:MAX_FIELD_LENGTH].encode(errors="replace").decode().rstrip(), None


def index_run(connection: sa.Connection, row: Mapping[Any, Any]) -> None:
    """Complete the summary of the inserted `runs` row, and write its fields."""
    document = upgrade_result(json.loads(row["result"]), row["format"])
    symbol = document["setup"].get("symbol")
    summary = json.loads(row["summary"]) | {
        "symbols": list(document.get("symbols") or filter(None, [symbol])),
        "tags": document.get("tags", []),
        "study": document.get("study"),
        "parent": document.get("parent"),
        "rmse": document["test"]["rmse"],
        "crps": (document.get("distribution") or {}).get("crps"),
        "validation_r2": document.get("validation", {}).get("return_r2"),
    }
    fields = flatten_config(document.get("config", {})) | summary
    fields |= {"run": row["id"], "created": row["created"]}
    pairs = [(name, value) for key, name in _LIST_FIELDS.items() for value in fields.pop(key)]
    rows = {
        (name[:MAX_FIELD_LENGTH], *encode_field(value))
        for name, value in (*pairs, *fields.items())
        if value is not None
    }
    connection.execute(
        run_fields.insert(),
        [
            {"run": row["id"], "name": key, "text": text, "number": number}
            for key, text, number in rows
        ],
    )
    connection.execute(
        runs.update().where(runs.c.id == row["id"]), {"summary": json.dumps(summary)}
    )


def index_missing_runs(connection: sa.Connection) -> None:
    """Index the runs that were stored before the index existed."""
    indexed_ids = sa.select(run_fields.c.run).where(run_fields.c.name == "created")
    for run_id in connection.scalars(
        sa.select(runs.c.id).where(runs.c.id.not_in(indexed_ids))
    ).all():
        index_run(connection, connection.execute(runs.select().filter_by(id=run_id)).one()._mapping)


def delete_run_rows(connection: sa.Connection, run_ids: list[str]) -> None:
    """Delete the rows and the fields of `run_ids`."""
    names = connection.scalars(sa.select(run_fields.c.name).distinct()).all()  # The key's prefix.
    has_key = run_fields.c.name.in_(names) & run_fields.c.run.in_(run_ids)
    connection.execute(run_fields.delete().where(has_key))
    connection.execute(runs.delete().where(runs.c.id.in_(run_ids)))
