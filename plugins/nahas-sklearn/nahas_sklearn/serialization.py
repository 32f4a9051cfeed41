"""Estimators in the skops format. The caller's estimator decides which types may be loaded."""

import io
import json
import sys
from collections.abc import Hashable
from pathlib import PurePath
from typing import Any
from zipfile import ZipFile, ZipInfo

import skops.io
from skops.io.exceptions import UnsupportedTypeException

from nahas_core.plugin import NahasError

_SCHEMA_NAME = "schema.json"
_CONTAINER_TYPES = {"collections.OrderedDict", "collections.defaultdict", "numpy.dtype"}


def serialize_estimator(estimator: Any) -> bytes:
    """Return a skops archive whose bytes depend only on the content of `estimator`."""
    try:
        source = ZipFile(io.BytesIO(skops.io.dumps(estimator)))
    except (UnsupportedTypeException, TypeError) as error:
        raise NahasError(f"The estimator cannot be stored without pickle: {error}") from error
    # skops names objects and members by memory address, so they are renumbered in order.
    numbers: dict[Hashable, int] = {}
    member_names: dict[str, str] = {}

    def renumber_node(node: dict[str, Any]) -> dict[str, Any]:
        if "__loader__" in node and "__id__" in node:
            node["__id__"] = numbers.setdefault(node["__id__"], len(numbers) + 1)
        if "__loader__" in node and "file" in node:
            new_name = f"{len(member_names)}{PurePath(node['file']).suffix}"
            node["file"] = member_names.setdefault(node["file"], new_name)
        return node

    schema, buffer = json.loads(source.read(_SCHEMA_NAME), object_hook=renumber_node), io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        archive.writestr(ZipInfo(_SCHEMA_NAME), json.dumps(schema))
        for old_name, new_name in member_names.items():
            archive.writestr(ZipInfo(new_name), source.read(old_name))
    return buffer.getvalue()


def deserialize_estimator(data: bytes, template: Any) -> Any:
    """Load `data`, a fitted clone of `template`, without importing anything that it names.

    Beyond the defaults of skops, it may hold what `template` holds, and classes that are already
    imported from scikit-learn or from the package of one of the classes in `template`.
    """
    template_names = set(skops.io.get_untrusted_types(data=serialize_estimator(template)))
    packages = {"sklearn", *(name.split(".")[0] for name in template_names if _is_class(name))}
    names = skops.io.get_untrusted_types(data=data)
    for name in sorted(set(names) - template_names - _CONTAINER_TYPES):
        if not (name.split(".")[0] in packages - sys.stdlib_module_names and _is_class(name)):
            raise NahasError(
                f"The fitted estimator holds {name}, which is not part of the unfitted "
                f"{type(template).__name__}, so it is not loaded. Pass the estimator that the run "
                "was trained with, and keep its fitted attributes to arrays and estimators."
            )
    return skops.io.loads(data, trusted=names)


def _is_class(name: str) -> bool:
    """Return whether `name` is a class that an imported module defines, not re-exports."""
    module_name, _, attribute = name.rpartition(".")
    value = getattr(sys.modules.get(module_name), attribute, None)
    return isinstance(value, type) and value.__module__ == module_name
