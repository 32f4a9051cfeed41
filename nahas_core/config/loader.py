"""Build a validated config from a command's input and overrides."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from nahas_core.config.settings import Config, DataSettings, DistributionSettings
from nahas_core.config.tree import ConfigTree, merge_config, read_toml, resolve_paths
from nahas_core.config.trust import check_config_file, check_stored_config
from nahas_core.config.validation import validate_table
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.registry import Registry

if TYPE_CHECKING:
    import pandas as pd

#: A DataFrame, or for a panel one for each symbol.
Frame: TypeAlias = "pd.DataFrame | Mapping[str, pd.DataFrame]"
#: A config file, a price file or glob, or a `Frame`. With None, the overrides name the data.
Input: TypeAlias = "str | PathLike[str] | Frame | None"
#: Config keys, dotted (`{"window.size": 48}`) or nested (`{"window": {"size": 48}}`).
Overrides: TypeAlias = Mapping[str, Any] | None


def load_config(
    input: Input, overrides: Overrides, base: Mapping[str, Any] | None, registry: Registry
) -> "tuple[Config, Frame | None]":
    """Return the config, and `input` as a DataFrame if it is one.

    `base` is a stored run's config. `input` overrides it, and `overrides` overrides both. Only
    `overrides` may set a restricted key.
    """
    tree = dict(base or {})
    frame: Frame | None = None
    if isinstance(input, str | PathLike):
        if Path(input).suffix.lower() == ".toml":
            content = read_toml(Path(input))
            check_config_file(Path(input), content, registry)
            tree = _apply_overrides(tree, content)
        else:
            tree = _select_file_source(tree, input)
    elif isinstance(input, Mapping):
        frame = {str(symbol): _convert_to_frame(value) for symbol, value in input.items()}
        tree = _select_file_source(tree, None)
        tree["data"]["symbols"] = tree["data"].get("symbols") or "all"
    elif input is not None:
        tree, frame = _select_file_source(tree, None), _convert_to_frame(input)
    overrides = resolve_paths(overrides or {}, Path.cwd())
    if base:
        check_stored_config(tree, overrides, registry)
    config = validate_table(Config, _apply_overrides(tree, overrides))
    if frame is not None and (config.data.source != "file" or "data.source" in config.study.varied):
        raise NahasError("Both a DataFrame and data.source were given. Drop one.")
    return config, frame


def load_run_config(
    run_id: str,
    stored_config: Mapping[str, Any],
    data: Input,
    overrides: Overrides,
    registry: Registry,
) -> "tuple[Config, Frame | None]":
    """Return `load_config` of a run's `stored_config`, for use on later bars."""
    # `data.start` is unchanged, so that recursive indicators warm up as they did in training.
    base = merge_config(stored_config, {"data.end": None, "train.device": "auto"})
    config, frame = load_config(data, overrides, base, registry)
    if config.data.source == "file" and frame is None and not config.data.options.get("path"):
        raise NahasError(f"Run {run_id} was trained on a DataFrame. Pass the data to use.")
    return config, frame


def _select_file_source(tree: ConfigTree, path: str | PathLike[str] | None) -> ConfigTree:
    """Return `tree` reading `path`. A file's options carry over; another source's do not."""
    data = tree.get("data", {})
    if data.get("source") != "file":
        data = {key: value for key, value in data.items() if key in DataSettings.model_fields}
    path_override = resolve_paths({"data.path": path}, Path.cwd())
    return merge_config({**tree, "data": data | {"source": "file"}}, path_override)


def _apply_overrides(tree: Mapping[str, Any], overrides: Mapping[str, Any]) -> ConfigTree:
    """Merge `overrides` into `tree`. A new distribution method inherits no method options."""
    old, new = tree.get("distribution"), overrides.get("distribution")
    if isinstance(old, Mapping) and isinstance(new, Mapping) and "method" in old:
        method = new.get("method", "auto" if old["method"] == "none" else old["method"])
        if method != old["method"]:
            shared = {key: old[key] for key in DistributionSettings.model_fields if key in old}
            tree = {**tree, "distribution": shared | {"method": method}}
    return merge_config(tree, overrides)


def _convert_to_frame(input: object) -> "pd.DataFrame":
    import pandas as pd

    table: Any = input
    if not isinstance(table, pd.DataFrame | pd.Series):
        import narwhals

        table = narwhals.from_native(table, pass_through=True, allow_series=True)
        if isinstance(table, narwhals.LazyFrame):
            table = table.collect()
        if not isinstance(table, narwhals.DataFrame | narwhals.Series):
            raise NahasError(f"Expected a path or a DataFrame, got {type(input).__name__}.")
        table = table.to_pandas()
    if isinstance(table, pd.Series):
        return table.to_frame("close" if table.name is None else table.name)
    return cast("pd.DataFrame", table)
