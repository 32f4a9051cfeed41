"""The parameters and output formats that commands share."""

import json
import sys
from dataclasses import asdict, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nahas_core.config.tree import parse_assignments

if TYPE_CHECKING:
    import pandas as pd

InputArgument = Annotated[
    str | None,
    typer.Argument(help="A config (.toml), a price file, or a quoted glob.", show_default=False),
]
RunArgument = Annotated[str, typer.Argument(help="An id, an id prefix, a name, or 'latest'.")]
DataOption = Annotated[
    str | None, typer.Option(metavar="FILE", help="Prices; by default the run's own source.")
]
ModelOption = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="Your own model, or a model's name.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a config key.", show_default=False),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value instead.")]


def parse_overrides(assignments: list[str] | None) -> dict[str, Any]:
    """Return the config overrides of a `SetOption`."""
    return parse_assignments(assignments or ())


def print_json(value: object) -> None:
    """Print `value`, which may contain records and dataclasses, as JSON."""

    def serialize_object(item: Any) -> Any:
        if is_dataclass(item) and not isinstance(item, type):
            return asdict(item)
        return item.model_dump(mode="json")

    print(json.dumps(value, default=serialize_object, allow_nan=False, indent=2))


def print_frame(frame: "pd.DataFrame", as_json: bool) -> None:
    """Print `frame` as CSV, or as a JSON list of rows."""
    from nahas_core.reporting.delimited import convert_to_records, iterate_csv_blocks

    if as_json:
        print(json.dumps(convert_to_records(frame), allow_nan=False))
    else:
        sys.stdout.writelines(iterate_csv_blocks(frame))


def print_result(result: Any, as_json: bool, in_full: bool = False) -> None:
    """Print `result` as JSON, or with the view of its registered `kind`."""
    from nahas_core.commands.show import get_view

    if as_json:
        print_json(result)
    else:
        get_view(result.kind).print_result(result, in_full)
