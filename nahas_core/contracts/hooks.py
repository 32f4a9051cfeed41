"""The hooks. Each only registers components; its docstring gives their `build` signature."""

from collections.abc import Iterable
from typing import Protocol

from nahas_core.contracts.components import Component
from nahas_core.contracts.discovery import hookspec


class Hooks(Protocol):
    @hookspec
    def nahas_data_sources(self) -> Iterable[Component]:
        """`build(options, columns) -> Candles`: the usual columns that exist, plus `columns`.

        Or an `Exchange`. The source named `file` also takes a DataFrame, as a third argument.
        """

    @hookspec
    def nahas_indicators(self) -> Iterable[Component]:
        """`build(options, columns) -> {line: values}`, NaN while the indicator warms up."""

    @hookspec
    def nahas_normalizers(self) -> Iterable[Component]:
        """`build(options, task) -> Normalizer`."""

    @hookspec
    def nahas_trainers(self) -> Iterable[Component]:
        """`build(options, task) -> Trainer`, chosen by `model.name`; or a `Framework`."""

    @hookspec
    def nahas_networks(self) -> Iterable[Component]:
        """`build(options, task) -> module`, chosen by `model.name`.

        The module belongs to the framework in `environment`, and maps [batch, time, channel] to
        [batch, feature]. With no `environment`, it is a built-in `WeightLayout`.
        """

    @hookspec
    def nahas_forecasters(self) -> Iterable[Component]:
        """`build(options, task) -> Forecaster`, chosen by `model.name`."""

    @hookspec
    def nahas_distributions(self) -> Iterable[Component]:
        """`build(options, task) -> ErrorModel`, chosen by `distribution.method`."""

    @hookspec
    def nahas_families(self) -> Iterable[Component]:
        """`build() -> Family`, for nahas-gamlss."""

    @hookspec
    def nahas_links(self) -> Iterable[Component]:
        """`build() -> Link`, for nahas-gamlss."""

    @hookspec
    def nahas_baselines(self) -> Iterable[Component]:
        """`build(options, samples) -> forecasts[sample, step]`. Every run scores all of them."""

    @hookspec
    def nahas_engines(self) -> Iterable[Component]:
        """`build(options) -> Engine`."""

    @hookspec
    def nahas_requests(self) -> Iterable[Component]:
        """`build(payload, progress) -> Bundle`, run in a worker by `WorkerClient.send_request`."""

    @hookspec
    def nahas_model_loaders(self) -> Iterable[Component]:
        """`build(model, name) -> PortablePlugin`, for the `model` argument of a command."""
