"""Checks that a trained model is compatible with new settings and data."""

from nahas_core.config.settings import Settings
from nahas_core.config.symbols import is_same_symbol
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.errors import NahasError
from nahas_core.data.intervals import infer_interval
from nahas_core.pipeline.results import RunResult, Setup

SHAPING_DATA_KEYS = ("target", "columns", "indicators", "include_target_channel", "changes")
_TRAINING_MODEL_KEYS = ("dropout", "l1", "l2")


def check_parent_compatibility(parent: RunResult, settings: Settings, candles: Candles) -> None:
    """Raise if `settings` or `candles` do not match what `parent`'s weights were trained with."""
    config, parent_config = settings.model_dump(mode="json"), parent.config
    frozen_keys = {
        "data": SHAPING_DATA_KEYS,
        "window": parent_config["window"],
        "train": ["supervision"],  # It selects the input scaling and the attention mask.
        "normalizer": parent_config["normalizer"],
        "model": [key for key in parent_config["model"] if key not in _TRAINING_MODEL_KEYS],
    }
    for table, keys in frozen_keys.items():
        for key in keys:
            if config[table].get(key) != parent_config[table][key]:
                raise NahasError(
                    f"Run {parent.run} was trained with {table}.{key} = "
                    f"{parent_config[table][key]}; got {config[table].get(key)}. "
                    "Remove the override, or train a new model."
                )
    for name in (settings.data.target, *(settings.data.columns or ())):
        if name not in candles.columns:
            raise NahasError(
                f"Run {parent.run} was trained with {name}, and this data has no column {name!r}. "
                "Add the column, or map it with data.names."
            )
    if (interval := infer_interval(candles.times)) and interval != parent.setup.interval:
        raise NahasError(
            f"Run {parent.run} was trained on {parent.setup.interval} bars, and these are "
            f"{interval} bars. Pass {parent.setup.interval} data."
        )


def check_same_symbol(parent: RunResult, settings: Settings, candles: Candles) -> None:
    """Raise if `candles` are of another symbol than `parent`'s, unless `data.symbol` selects it."""
    expected, actual = parent.setup.symbol, candles.symbol
    requested = settings.data.options.get("symbol") or expected
    if expected and actual and not is_same_symbol(str(requested), actual):
        raise NahasError(
            f"Run {parent.run} was trained on {expected}, and this data is {actual}. Pass "
            f"{expected} data, or set data.symbol={actual} to use the model on it."
        )


def check_no_parent_overlap(parent: RunResult, setup: Setup) -> None:
    """Raise if the test or calibration split overlaps the bars that `parent` was fitted on."""
    if setup.test.start <= parent.setup.seen_until:
        raise NahasError(
            f"The test split would start at {setup.test.start}, but run {parent.run} has seen the "
            f"data up to {parent.setup.seen_until}. Use newer data, or a later split."
        )
    calibration, parent_setup = setup.calibration, parent.setup
    if (
        calibration
        and calibration != parent_setup.calibration
        and calibration.start <= parent_setup.seen_until
    ):
        raise NahasError(
            f"The distribution would be fitted on bars from {calibration.start}, which run "
            f"{parent.run} has already seen. `nahas finetune` fits it on newer ones."
        )
