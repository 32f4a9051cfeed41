"""A hash of the user code and values that a model is built from."""

import ast
import dis
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import PurePath
from pickle import PicklingError
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from nahas_core.plugin import is_library_path


def is_user_module(module: ModuleType | None) -> bool:
    """Return whether `module` is a script, a notebook or a file outside the installed libraries."""
    if module is None:  # It was executed without being registered in `sys.modules`.
        return True
    path = getattr(module, "__file__", None)
    return module.__name__ == "__main__" or bool(path and not is_library_path(path))


class Fingerprint:
    """Hashes `model` and the user code and values that it refers to.

    Comments, formatting, filenames and unrelated code do not affect `sha256`. Library objects count
    by name. `modules` collects the user modules that a worker may be unable to import, and
    `packages` the libraries that the code refers to.
    """

    def __init__(self, model: object) -> None:
        self.modules: set[ModuleType] = set()
        self.packages: set[str] = set()
        self._visited: dict[int, object] = {}
        self.sha256 = hashlib.sha256("\n".join(self._describe(model)).encode()).hexdigest()

    def _describe(self, value: Any) -> Iterator[str]:
        if value is None or isinstance(value, bool | int | float | str | bytes):
            yield repr(value)
        elif isinstance(value, list | tuple):
            yield f"[{len(value)}]"
            for item in value:
                yield from self._describe(item)
        elif isinstance(value, set | frozenset):
            yield from sorted("".join(self._describe(item)) for item in value)
        elif isinstance(value, Mapping):
            yield from self._describe(sorted(value.items(), key=lambda item: repr(item[0])))
        elif id(value) not in self._visited:
            self._visited[id(value)] = value  # The reference keeps its id from being reused.
            yield from self._describe_object(value)

    def _describe_object(self, value: Any) -> Iterator[str]:
        if isinstance(value, ModuleType):
            yield self._describe_module(value)
        elif isinstance(value, type | FunctionType):
            module = sys.modules.get(value.__module__)
            if not is_user_module(module):
                package = value.__module__.partition(".")[0]
                self.packages.add(package)
                yield f"{package}.{value.__qualname__}"
                return
            if module:
                self.modules.add(module)
            yield from (
                self._describe_class(value)
                if isinstance(value, type)
                else self._describe_function(value)
            )
        elif isinstance(value, partial):
            yield from self._describe([value.func, value.args, value.keywords])
        elif isinstance(value, staticmethod | classmethod):
            yield from self._describe(value.__func__)
        elif isinstance(value, property):
            yield from self._describe([value.fget, value.fset])
        elif hasattr(value, "get_params"):
            yield from self._describe([type(value), value.get_params(deep=False)])
        elif hasattr(value, "__array__"):
            array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
            content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
            yield hashlib.sha256(content).hexdigest()
        elif isinstance(value, PurePath):
            yield value.name
        else:
            name = getattr(value, "__name__", None)
            yield from self._describe([type(value), name, _get_public_attributes(value)])
            for argument in _get_constructor_arguments(value):
                yield from self._describe(argument)

    def _describe_module(self, module: ModuleType) -> str:
        if not is_user_module(module) or module.__name__ == "__main__":
            self.packages.add(module.__name__.partition(".")[0])
            return module.__name__
        self.modules.add(module)
        return ast.unparse(ast.parse(inspect.getsource(module)))

    def _describe_class(self, cls: type) -> Iterator[str]:
        attributes = {
            name: value
            for name, value in vars(cls).items()
            if isinstance(value, FunctionType) or not name.startswith("__")
        }
        yield from self._describe([cls.__bases__, attributes])

    def _describe_function(self, function: FunctionType) -> Iterator[str]:
        try:
            yield ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
        except (OSError, SyntaxError):  # code from `exec`, or a lambda inside an expression
            yield from (
                f"{item.opname} {item.argrepr}"
                for item in _iterate_instructions(function.__code__)
                if not isinstance(item.argval, CodeType)
            )
        global_names = {
            item.argval
            for item in _iterate_instructions(function.__code__)
            if item.opname == "LOAD_GLOBAL"
        }
        referenced = {
            name: function.__globals__[name] for name in global_names & function.__globals__.keys()
        }
        closure = inspect.getclosurevars(function).nonlocals
        yield from self._describe(
            [function.__defaults__, function.__kwdefaults__, closure, referenced]
        )


def _get_public_attributes(value: object) -> dict[str, Any]:
    """Return the public attributes and slots of `value`, and the function that it wraps."""
    state = object.__getstate__(value)
    slots = state[1] if isinstance(state, tuple) else {}
    return {
        name: item
        for name, item in {**getattr(value, "__dict__", {}), **slots}.items()
        if not name.startswith("_") or name == "__wrapped__"
    }


def _get_constructor_arguments(value: object) -> list[Any]:
    """Return what identifies a value without attributes, such as a range, a date or a dtype."""
    try:
        reduction = value.__reduce_ex__(4)
    except (TypeError, PicklingError, RuntimeError):  # It is a resource, such as a file or a lock.
        return []
    if isinstance(reduction, str):
        return [reduction]
    return [argument for argument in reduction[1] if argument is not type(value)]


def _iterate_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iterate_instructions(constant)
