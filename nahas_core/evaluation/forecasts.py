"""Out-of-sample forecasts with their actual values, and their stored format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import lcm
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from nahas_core.contracts.arrays import Array, BoolArray, Floats, Int64Array
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.candles import MAX_SYMBOLS
from nahas_core.contracts.distributions import compute_returns
from nahas_core.contracts.samples import Changes, SampleIndex, get_return_unit
from nahas_core.evaluation.probabilistic.scores import ProbabilisticScores

TargetKind: TypeAlias = Literal["price", "returns", "other"]
_Combine: TypeAlias = Callable[[list[Array]], Array]


@dataclass(frozen=True)
class Forecasts:
    """Forecasts of one split with the actual values, in the target's units."""

    origins: Int64Array
    """[sample]: the timestamp (ms) of the last input bar of each forecast."""
    times: Int64Array
    """[sample, step]"""
    last: Floats
    """[sample]"""
    actual: Floats
    """[sample, step]"""
    replicates: Floats
    """[seed, sample, step]: the forecasts. A run has one seed; a study can have several."""
    changes: Changes
    baselines: Mapping[str, Floats] = field(default_factory=dict)
    """[sample, step] for each baseline but the naive forecast. A verdict needs `drift`."""
    next_open: Floats | None = None
    """[sample]: the first price at which a forecast could be traded."""
    quantiles: Mapping[str, Floats] = field(default_factory=dict)
    """[seed, sample, step] at each level, in the target's units."""
    distribution_scores: Mapping[str, ProbabilisticScores] = field(default_factory=dict)
    """The scores of the `model`'s distribution, if it has one, and of the baselines for it."""
    is_impossible: BoolArray | None = None
    """[sample]: whether the origin's bar has a price outside its own high-low range."""
    target_kind: TargetKind = "price"
    """`other` is a series that cannot be traded, such as volume. For `returns`, `last` is zero and
    each level is the sum of the returns since the origin."""
    symbols: tuple[str, ...] = ()
    """The symbols of a panel, whose samples are ordered by origin and then by symbol."""
    symbol_indices: Int64Array | None = None
    """[sample]: the index into `symbols`; None for a single series."""
    pretraining_end: int | None = None
    """The time (ms) before which a bar may be in the model's pretraining data."""

    @property
    def keys(self) -> Int64Array:
        """[sample]: an ascending identifier of the origin and the symbol."""
        if self.symbol_indices is None:
            return self.origins
        return self.origins * MAX_SYMBOLS + self.symbol_indices

    @cached_property
    def members(self) -> "list[tuple[str, SampleIndex, Forecasts]]":
        """The symbol, sample indices and forecasts of each series. A single series has one."""
        if self.symbol_indices is None:
            return [("", slice(None), self)]
        order = np.argsort(self.symbol_indices, kind="stable")
        indices, starts = np.unique(self.symbol_indices[order], return_index=True)
        unlabeled = replace(self, symbols=(), symbol_indices=None)
        return [
            (self.symbols[index], rows, unlabeled._take_samples(rows))
            for index, rows in zip(indices.tolist(), np.split(order, starts[1:]), strict=True)
        ]

    def average_by_origin(self, values: Floats) -> Floats:
        """Average the [sample] `values` over symbols, which are correlated, at each origin."""
        if self.symbol_indices is None:
            return values
        groups = np.unique(self.origins, return_inverse=True)[1]
        return np.asarray(np.bincount(groups, values) / np.bincount(groups))

    @property
    def is_price(self) -> bool:
        return self.target_kind == "price" and self.changes == "relative"

    @property
    def is_traded(self) -> bool:
        return self.is_price or self.target_kind == "returns"

    @property
    def overlaps_pretraining(self) -> bool:
        """Whether a bar that is forecast may be in the model's pretraining data."""
        return self.pretraining_end is not None and bool(self.times[0, 0] < self.pretraining_end)

    def with_distribution_scores(
        self, single_seed_scores: Mapping[str, ProbabilisticScores]
    ) -> Self:
        """Return a copy with `single_seed_scores` added, each given a seed axis of length 1."""
        seeded_scores = {
            name: ProbabilisticScores(*(array[None] for array in scores))
            for name, scores in single_seed_scores.items()
        }
        return replace(self, distribution_scores={**self.distribution_scores, **seeded_scores})

    def to_log_returns(self, levels: Floats) -> Floats:
        """Convert [..., sample, step] `levels` to log returns (or differences) from the origin."""
        return compute_returns(self.last[:, None], levels, self.changes)

    def to_simple_returns(self, levels: Floats) -> Floats:
        """Convert [..., sample, step] `levels` to simple returns (or differences)."""
        last = self.last[:, None]
        return (levels - last) / get_return_unit(last, self.changes)

    @cached_property
    def forecast(self) -> Floats:
        return _average_seeds(self.replicates)

    @cached_property
    def realized(self) -> Floats:
        return self.to_simple_returns(self.actual)

    @cached_property
    def replicate_returns(self) -> Floats:
        return self.to_simple_returns(self.replicates)

    @cached_property
    def predicted(self) -> Floats:
        """The mean return over seeds. Valid only for statistics linear in the forecast."""
        return _average_seeds(self.replicate_returns)

    @cached_property
    def squared_errors(self) -> Floats:
        """[sample, step], in returns: the seeds' mean loss, not the loss of their mean."""
        return _average_seeds((self.realized - self.replicate_returns) ** 2)

    @property
    def return_r2(self) -> float:
        """The fraction of the naive forecast's squared error that is removed; NaN if it is zero."""
        naive_loss = (self.realized**2).sum()
        return float(1 - self.squared_errors.sum() / naive_loss) if naive_loss else float("nan")

    def loss(self, predicted: Floats | float) -> Floats:
        """Return the [sample] squared error of the `predicted` returns, averaged over steps."""
        return np.asarray(((self.realized - predicted) ** 2).mean(axis=1))

    def persistence(self) -> Self:
        """Return the same samples with the naive forecast in place of the model's."""
        shape = 1, *self.actual.shape
        repeated = np.broadcast_to(self.last[:, None], shape)
        return replace(self, replicates=repeated, quantiles={}, distribution_scores={})

    def select_samples(self, keys: Int64Array) -> Self:
        """Return the samples with `keys`, which must be a subset of `self.keys`."""
        if len(keys) == len(self.origins):
            return self
        return self._take_samples(np.searchsorted(self.keys, keys))

    def _take_samples(self, rows: Int64Array) -> Self:
        return self._combine(
            [self], lambda arrays: arrays[0][rows], lambda arrays: arrays[0][:, rows]
        )

    @classmethod
    def stack_symbols(cls, members: Mapping[str, Self], symbols: Sequence[str]) -> Self:
        """Interleave the `members` of a panel of `symbols`, some of which may have no forecasts."""
        panel = cls.concatenate_folds(
            [
                replace(
                    member,
                    symbols=tuple(symbols),
                    symbol_indices=np.full(len(member.origins), symbols.index(symbol)),
                )
                for symbol, member in members.items()
            ]
        )
        return panel._take_samples(np.argsort(panel.keys))

    @classmethod
    def stack_seeds(cls, members: Sequence[Self]) -> Self:
        """Stack `members`, which forecast the same samples, along the seed axis."""
        return cls._combine(members, lambda arrays: arrays[0], np.concatenate)

    @classmethod
    def concatenate_folds(cls, members: Sequence[Self]) -> Self:
        """Concatenate `members`, which forecast consecutive samples, along the sample axis."""
        seed_count = lcm(*(len(member.replicates) for member in members))

        def concatenate_samples(arrays: list[Array]) -> Array:
            tiled = [np.resize(array, (seed_count, *array.shape[1:])) for array in arrays]
            return np.concatenate(tiled, axis=1)

        return cls._combine(members, np.concatenate, concatenate_samples)

    @classmethod
    def _combine(cls, members: Sequence[Self], combine: _Combine, combine_seeded: _Combine) -> Self:
        """Combine the arrays that all `members` have.

        `combine_seeded` is applied to arrays with a leading seed axis, and `combine` to the rest.
        """
        columns = _group_common_keys([member._get_sample_arrays() for member in members])
        baselines = _group_common_keys([member.baselines for member in members])
        quantiles = _group_common_keys([member.quantiles for member in members])
        scores = _group_common_keys([member.distribution_scores for member in members])
        return cls(
            combine(columns["origins"]),
            combine(columns["times"]),
            combine(columns["last"]),
            combine(columns["actual"]),
            combine_seeded([member.replicates for member in members]),
            members[0].changes,
            {name: combine(arrays) for name, arrays in baselines.items()},
            combine(columns["next_open"]) if "next_open" in columns else None,
            {level: combine_seeded(arrays) for level, arrays in quantiles.items()},
            {
                name: ProbabilisticScores(
                    *(combine_seeded(list(arrays)) for arrays in zip(*group, strict=True))
                )
                for name, group in scores.items()
            },
            combine(columns["is_impossible"]) if "is_impossible" in columns else None,
            members[0].target_kind,
            members[0].symbols,
            combine(columns["symbol_indices"]) if "symbol_indices" in columns else None,
            max(filter(None, (member.pretraining_end for member in members)), default=None),
        )

    def _get_sample_arrays(self) -> dict[str, Array]:
        """Return the arrays whose first axis is the sample, by their stored keys."""
        arrays: dict[str, Array] = {
            "origins": self.origins,
            "times": self.times,
            "last": self.last,
            "actual": self.actual,
        }
        if self.next_open is not None:
            arrays["next_open"] = self.next_open
        if self.is_impossible is not None:
            arrays["is_impossible"] = self.is_impossible
        if self.symbol_indices is not None:
            arrays["symbol_indices"] = self.symbol_indices
        return arrays

    def to_bundle(self) -> Bundle:
        """Serialize to a `Bundle`. Its keys are a stored format, independent of field names."""
        arrays = self._get_sample_arrays() | {"replicates": self.replicates}
        score_bundles = {
            name: scores.to_bundle() for name, scores in self.distribution_scores.items()
        }
        children = {
            "baselines": Bundle(self.baselines, {"order": list(self.baselines)}),
            "quantiles": Bundle(self.quantiles, {"order": list(self.quantiles)}),
            "spreads": Bundle().with_parts(**score_bundles),
        }
        info: dict[str, Any] = {"changes": self.changes}
        if self.target_kind != "price":
            info["target_kind"] = self.target_kind
        if self.pretraining_end is not None:
            info["pretraining_end"] = self.pretraining_end
        if self.symbols:
            info["symbols"] = list(self.symbols)
        return Bundle(arrays, info).with_parts(**children)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        """Deserialize `bundle`, as written by `to_bundle` in this or an earlier release."""
        arrays = bundle.arrays
        return cls(
            arrays["origins"],
            arrays["times"],
            arrays["last"],
            arrays["actual"],
            arrays["replicates"],
            bundle.info["changes"],
            _read_ordered_arrays(bundle, "baselines"),
            arrays.get("next_open"),
            _read_ordered_arrays(bundle, "quantiles"),
            {
                name: ProbabilisticScores.from_bundle(bundle.get_part("spreads").get_part(name))
                for name in bundle.info.get("spreads", ())
            },
            arrays.get("is_impossible"),
            bundle.info.get("target_kind", "price"),
            tuple(bundle.info.get("symbols", ())),
            arrays.get("symbol_indices"),
            bundle.info.get("pretraining_end"),
        )


def _average_seeds(values: Floats) -> Floats:
    """Return the mean over the first axis; for one seed a view, which needs no memory."""
    return np.asarray(values[0] if len(values) == 1 else values.mean(axis=0))


def _group_common_keys(mappings: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Map each key that is in all `mappings` to the list of its values."""
    common_keys = [key for key in mappings[0] if all(key in mapping for mapping in mappings)]
    return {key: [mapping[key] for mapping in mappings] for key in common_keys}


def _read_ordered_arrays(bundle: Bundle, key: str) -> dict[str, Array]:
    """Return the arrays under `key` in their stored order; empty if `bundle` lacks `key`."""
    if key not in bundle.info:
        return {}
    child = bundle.get_part(key)
    return {name: child.arrays[name] for name in child.info["order"]}
