"""Lookup of families and links in the plugin registry."""

from functools import cache
from typing import Any, Literal

from nahas_core.plugin import Registry

_get_registry = cache(Registry)


def get_component(kind: Literal["family", "link"], name: str) -> Any:
    """Return the cached instance of the `kind` component called `name` (case-insensitive)."""
    components = _get_registry().get_components(kind)
    canonical_name = (
        name
        if name in components
        else {n.casefold(): n for n in components}.get(name.casefold(), name)
    )
    return _instantiate_component(kind, canonical_name)


@cache
def _instantiate_component(kind: Literal["family", "link"], name: str) -> Any:
    return _get_registry().get(kind, name).load()()
