"""Nahas: does this forecaster have skill, or did it learn to copy the last price?

Every command is a function of this module, a plugin's too. Each is imported on first use.
"""

from importlib.util import find_spec
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from nahas_core.contracts.errors import NahasError, NotFoundError

if TYPE_CHECKING:
    from nahas_backtest.command import backtest
    from nahas_core.commands.predict import predict
    from nahas_core.commands.show import export, export_latex, show
    from nahas_core.commands.train import demo, finetune, train
    from nahas_data.inspection import data_export, data_show
    from nahas_data.series import data_import, data_list, data_rm, data_sync
    from nahas_figures.command import export_figures, plot
    from nahas_judge.command import judge
    from nahas_live.command import live
    from nahas_live.health import status
    from nahas_runs.aliases import names, promote, rollback
    from nahas_runs.importing import import_runs, reindex
    from nahas_runs.query import runs
    from nahas_runs.removal import rm
    from nahas_selftest.flexibility import flexibility
    from nahas_selftest.selftest import selftest
    from nahas_setup.doctor import doctor, plugins
    from nahas_setup.env import env_add, env_create, env_list, env_remove, env_sync
    from nahas_setup.init import init
    from nahas_study.command import study
    from nahas_study.comparison import compare
    from nahas_study.repository import studies

__version__ = "0.3.0"

_FUNCTIONS_BY_MODULE = {
    "predict": ("predict",),
    "show": ("export", "export_latex", "show"),
    "train": ("demo", "finetune", "train"),
}

__all__ = [
    "NahasError",
    "NotFoundError",
    "backtest",
    "compare",
    "data_export",
    "data_import",
    "data_list",
    "data_rm",
    "data_show",
    "data_sync",
    "demo",
    "doctor",
    "env_add",
    "env_create",
    "env_list",
    "env_remove",
    "env_sync",
    "export",
    "export_figures",
    "export_latex",
    "finetune",
    "flexibility",
    "import_runs",
    "init",
    "judge",
    "live",
    "names",
    "plot",
    "plugins",
    "predict",
    "promote",
    "reindex",
    "rm",
    "rollback",
    "runs",
    "selftest",
    "show",
    "status",
    "studies",
    "study",
    "train",
]


def __getattr__(name: str) -> Any:
    for module, functions in _FUNCTIONS_BY_MODULE.items():
        if name in functions:
            return resolve_name(f"nahas_core.commands.{module}:{name}")
    # `from nahas_core import plugin` looks here first, and must not load the command plugins.
    if not name.startswith("_") and not find_spec(f"{__name__}.{name}"):
        from nahas_core.contracts.commands import CommandRegistry

        try:
            return CommandRegistry().load_function(name)
        except NotFoundError as error:
            raise AttributeError(str(error)) from None
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    from nahas_core.contracts.commands import CommandRegistry

    functions = [name for names in _FUNCTIONS_BY_MODULE.values() for name in names]
    functions += [name for name, command in CommandRegistry().commands.items() if command.function]
    return ["NahasError", "NotFoundError", "__version__", *functions]
