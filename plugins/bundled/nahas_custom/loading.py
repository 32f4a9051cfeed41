"""Turn a user's model into a plugin that can be sent to workers."""

import ast
import linecache
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np

from nahas_core.plugin import Bundle, Component, NahasError, hookimpl
from nahas_custom.components import create_component
from nahas_custom.fingerprint import Fingerprint

_FRAMEWORKS_BY_PACKAGE = {"torch": "torch", "keras": "keras", "tensorflow": "keras"}
_USAGE = "an nn.Module or Keras class, a function that returns one, or a scikit-learn estimator"


def load_model(model: object, name: str | None = None) -> "ModelPlugin":
    """Return the plugin that registers `model` as `name`, by default the model's own name.

    `model` is a Python object, `FILE.py:NAME`, or in a worker the bundle of such a plugin.
    """
    if isinstance(model, Bundle):
        return ModelPlugin(model, is_in_worker=True)
    if isinstance(model, str):
        return ModelPlugin(_read_file_reference(model, name))
    framework = _detect_framework(model)
    fingerprint = Fingerprint(model)
    modules = [module for module in fingerprint.modules if module.__name__ != "__main__"]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        content = cloudpickle.dumps(model)
    except Exception as error:
        raise NahasError(
            f"The model cannot be sent to a worker ({error}). Keep open files, locks and "
            "connections out of the names that it refers to."
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    default_name = getattr(getattr(model, "func", model), "__name__", type(model).__name__)
    info = {
        "name": _to_component_name(name or default_name),
        "framework": framework,
        "sha256": fingerprint.sha256,
        "python": list(sys.version_info[:2]),
    }
    return ModelPlugin(Bundle({"pickle": np.frombuffer(content, np.uint8)}, info))


@dataclass
class ModelPlugin:
    """A `PortablePlugin`. A file's code runs only in workers, which have its framework."""

    bundle: Bundle
    is_in_worker: bool = False
    __name__ = "custom-model"

    @property
    def name(self) -> str:
        return str(self.bundle.info["name"])

    @hookimpl
    def nahas_networks(self) -> list[Component]:
        return [self._component] if self.bundle.info["framework"] else []

    @hookimpl
    def nahas_trainers(self) -> list[Component]:
        return [] if self.bundle.info["framework"] else [self._component]

    @cached_property
    def _component(self) -> Component:
        info = self.bundle.info
        if not self.is_in_worker:  # The coordinator only selects the framework.
            return Component(self.name, "", environment=info["framework"])
        if "source" in info:
            model = _execute_source(info["source"], info["path"], info["attribute"])
            return create_component(self.name, model, info["framework"], Fingerprint(model).sha256)
        if info["python"] != list(sys.version_info[:2]):
            raise NahasError(
                f"The model {self.name} was defined under another Python version than its "
                "worker's. Put it in a file, and pass FILE.py:NAME."
            )
        model = cloudpickle.loads(self.bundle.arrays["pickle"].tobytes())
        return create_component(self.name, model, info["framework"], info["sha256"])


def _to_component_name(label: str) -> str:
    name = re.sub(r"\W+", "_", label, flags=re.ASCII).strip("_")
    return (name if name[:1].isalpha() else f"model_{name}")[:40]


def _detect_framework(model: object) -> str | None:
    """Return the framework of a network class or factory, or None for an estimator."""
    if hasattr(model, "__sklearn_tags__"):
        return None
    cls = model if isinstance(model, type) else type(model)
    packages = {base.__module__.partition(".")[0] for base in cls.__mro__}
    frameworks = {_FRAMEWORKS_BY_PACKAGE[name] for name in packages & _FRAMEWORKS_BY_PACKAGE.keys()}
    if frameworks and not isinstance(model, type):
        raise NahasError(
            f"model is an instance of {cls.__name__}. Pass the class, or a function that builds "
            "one, so that every fold and seed starts from new weights."
        )
    if not callable(model) or (isinstance(model, type) and not frameworks):
        raise NahasError(f"model must be a name, {_USAGE}; got {model!r:.100}.")
    if not frameworks:
        packages = Fingerprint(model).packages
        frameworks = {
            _FRAMEWORKS_BY_PACKAGE[name] for name in packages & _FRAMEWORKS_BY_PACKAGE.keys()
        }
    if len(frameworks) != 1:
        raise NahasError("The model factory must refer to exactly one of torch and keras.")
    return frameworks.pop()


def _read_file_reference(reference: str, name: str | None) -> Bundle:
    filename, _, attribute = reference.rpartition(":")
    path = Path(filename).expanduser().absolute()
    if not attribute.isidentifier() or not path.is_file():
        raise NahasError(f"The model must be FILE.py:NAME of an existing file; got {reference}.")
    try:
        source = decode_source(path.read_bytes())
        tree = ast.parse(source)
    except (SyntaxError, ValueError) as error:
        raise NahasError(f"{path.name} is not valid Python: {error}. Correct it.") from None
    is_factory = any(_defines_factory(node, attribute) for node in ast.walk(tree))
    packages = [
        (node.module or "" if isinstance(node, ast.ImportFrom) else alias.name).partition(".")[0]
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    ]
    frameworks = [
        _FRAMEWORKS_BY_PACKAGE[name] for name in packages if name in _FRAMEWORKS_BY_PACKAGE
    ]
    is_network = frameworks and (is_factory or "sklearn" not in packages)
    info = {
        "name": _to_component_name(name or attribute),
        "framework": frameworks[0] if is_network else None,
        "source": source,
        "path": str(path),
        "attribute": attribute,
    }
    return Bundle(info=info)


def _defines_factory(node: ast.AST, attribute: str) -> bool:
    """Return whether `node` binds `attribute` to a class, a function or a `functools.partial`."""
    match node:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name):
            return name == attribute
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=function)):
            return name == attribute and ast.unparse(function).endswith("partial")
    return False


def _execute_source(source: str, path: str, attribute: str) -> Any:
    module = ModuleType(f"_nahas_model_{Path(path).stem}")
    module.__file__, sys.modules[module.__name__] = path, module
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    sys.path.append(str(Path(path).parent))  # for the modules beside it
    exec(compile(source, path, "exec"), vars(module))
    if not hasattr(module, attribute):
        raise NahasError(f"{Path(path).name} defines no {attribute}. It must be {_USAGE}.")
    return getattr(module, attribute)
