"""The Dask engine for Nahas. Registering it does not import Dask."""

from typing import Annotated

from nahas_core.plugin import Component, Options, Restricted, hookimpl


class DaskOptions(Options):
    address: Annotated[str, Restricted]
    """The scheduler, such as tcp://127.0.0.1:8786."""


@hookimpl
def nahas_engines() -> list[Component]:
    return [Component("dask", "nahas_dask.engine:DaskEngine", DaskOptions, "A Dask cluster")]
