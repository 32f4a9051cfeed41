"""The component that runs a user's model under the protocol."""

import inspect
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any

from pydantic import field_validator

from nahas_core.plugin import Component, NahasError, NetworkOptions, Options, Task


def create_component(name: str, model: Any, framework: str | None, sha256: str) -> Component:
    """Return the network of `framework`, or without one the trainer, that `model` defines.

    `sha256` becomes the config key `model.source_sha256`, so job ids and stored runs cover it.
    """

    class SourceOptions(Options):
        source_sha256: str = sha256

        @field_validator("source_sha256")
        @classmethod
        def _check_same_source(cls, stored_sha256: str) -> str:
            if stored_sha256 != sha256:
                raise ValueError(
                    f"the code of {name} differs from the model that the run was trained with. "
                    "Pass that version, or train again"
                )
            return stored_sha256

    if framework is None:
        return replace(_create_estimator_component(name, model), options=SourceOptions)

    class ModuleOptions(SourceOptions, NetworkOptions):
        pass

    is_causal = getattr(getattr(model, "func", model), "is_causal", False) is True
    return Component(
        name,
        partial(_build_module, model),
        ModuleOptions,
        "A user's network",
        environment=framework,
        uses_gpu=True,
        is_causal=lambda options: is_causal,
    )


def _create_estimator_component(name: str, estimator: Any) -> Component:
    try:
        create_trainer = resolve_name("nahas_sklearn.estimator:create_estimator_component")
    except ImportError:
        raise NahasError(
            f"{name} is not a PyTorch or Keras network, and an estimator needs nahas-sklearn. "
            "Run `pip install ./plugins/nahas-sklearn` in the Nahas checkout."
        ) from None
    component: Component = create_trainer(
        name, estimator() if isinstance(estimator, type) else estimator
    )
    return component


def _build_module(factory: Any, options: NetworkOptions, task: Task) -> Any:
    """Call `factory` with those of the task's dimensions that it names."""
    dimensions = {
        "channel_count": len(task.channels),
        "window_size": task.window,
        "horizon": task.horizon,
    }
    signature = inspect.signature(factory)
    arguments = {key: value for key, value in dimensions.items() if key in signature.parameters}
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise NahasError(
            f"The model cannot be built: {error}. It is given only {', '.join(dimensions)}; give "
            "other parameters a default, or use functools.partial."
        ) from None
    return factory(**arguments)
