"""The input and output of a worker, serialized as arrays and JSON with no file paths."""

from dataclasses import dataclass
from typing import Self

from nahas_core.config.settings import Settings
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.candles import Candles, Panel
from nahas_core.data.folds import Fold
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.pipeline.results import RunResult


@dataclass(frozen=True)
class Job:
    settings: Settings
    data: Candles | Panel
    state: Bundle | None = None
    """The state of a trained model, to forecast with or to continue training from."""
    parent: RunResult | None = None
    """The run that produced `state`."""
    fold: Fold | None = None
    """Split boundaries as timestamps, which replace the fractions in `settings.split`."""
    is_finetune: bool = False
    """True to use only the bars after the parent's `seen_until`, and to compare with the parent."""
    is_panel_member: bool = False
    """True for one symbol of a panel, which may be delisted before the validation or test split."""
    is_new_symbol: bool = False
    """True if `state` is a pooled model that was not fitted on this symbol."""

    @property
    def candles(self) -> Candles:
        """The data of a job that is a single series."""
        assert isinstance(self.data, Candles)
        return self.data

    @property
    def reuses_parent_model(self) -> bool:
        """Whether `state` is used without further training: `train.epochs` is 0."""
        return self.state is not None and not self.settings.train.epochs

    def to_bundle(self) -> Bundle:
        """Serialize every field except `data`, which is referenced by its hash."""
        info = {
            "settings": self.settings.model_dump(mode="json"),
            "data": self.data.sha256,
            "fold": self.fold and self.fold.serialize(),
            "flags": {"is_finetune": self.is_finetune, "is_new_symbol": self.is_new_symbol},
            "parent": self.parent and self.parent.model_dump(mode="json"),
        }
        return Bundle(info=info).with_parts(**({"state": self.state} if self.state else {}))

    @classmethod
    def from_bundle(cls, bundle: Bundle, data: Candles | Panel) -> Self:
        state = bundle.get_part("state") if "state" in bundle.info else None
        parent = bundle.info["parent"] and RunResult.model_validate(bundle.info["parent"])
        fold = bundle.info["fold"] and Fold.deserialize(bundle.info["fold"])
        settings = Settings.model_validate(bundle.info["settings"])
        return cls(settings, data, state, parent, fold, **bundle.info["flags"])


@dataclass(frozen=True)
class JobOutput:
    result: RunResult
    state: Bundle
    validation: Forecasts
    test: Forecasts

    def to_bundle(self) -> Bundle:
        return Bundle(info={"result": self.result.model_dump(mode="json")}).with_parts(
            state=self.state, validation=self.validation.to_bundle(), test=self.test.to_bundle()
        )

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        return cls(
            RunResult.model_validate(bundle.info["result"]),
            bundle.get_part("state"),
            Forecasts.from_bundle(bundle.get_part("validation")),
            Forecasts.from_bundle(bundle.get_part("test")),
        )
