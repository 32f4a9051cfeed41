"""Installation of Nahas and its plugins into another environment, from their sources."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import importlib_metadata
import uv

from nahas_core import __version__
from nahas_core.application import NahasError
from nahas_core.plugin import Registry

_MINIMUM_PYTHON = (3, 14)
# The first Python version that a plugin's framework has no build for.
_UNSUPPORTED_PYTHON = {"nahas-keras": (3, 15)}


def _read_install_source(distribution: str) -> str | None:
    """Return the direct URL or path of `distribution` (PEP 610); None if it came from an index."""
    text = importlib_metadata.distribution(distribution).read_text("direct_url.json")
    if not text:
        return None
    record = json.loads(text)
    url: str = record["url"]
    if vcs := record.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if subdirectory := record.get("subdirectory"):
        return f"{url}#subdirectory={subdirectory}"
    return url2pathname(urlsplit(url).path) if url.startswith("file:") else url


def _resolve_source_requirements(source: str, plugin: str) -> list[str]:
    """Return requirements for the core and `plugin` from a checkout, a URL or a wheel directory."""
    if "://" in source:
        return [source, f"{source}#subdirectory=plugins/{plugin}"]
    path = Path(source).absolute()
    if (path / "plugins" / plugin).is_dir():
        return [str(path), str(path / "plugins" / plugin)]
    directory = path.parent if path.suffix == ".whl" else path
    patterns = [f"{name.replace('-', '_')}-{__version__}-*.whl" for name in ("nahas-core", plugin)]
    wheels = [str(wheel) for pattern in patterns for wheel in sorted(directory.glob(pattern))[:1]]
    if len(wheels) < len(patterns):
        raise NahasError(
            f"{directory} is not a Nahas checkout, and lacks the wheels of nahas-core and {plugin} "
            f"{__version__}. Pass a checkout, a wheel directory or a git URL with --from."
        )
    return wheels


def list_requirements(plugin: str, source: str | None, registry: Registry) -> list[str]:
    """Return requirements for the core, `plugin`, and each installed plugin that workers use."""
    source = source or _read_install_source("nahas-core")
    if source is None:
        raise NahasError(
            "The installer did not record where nahas-core came from. "
            "Pass a checkout, a wheel directory or a git URL with --from."
        )
    entries = registry.entries.values()
    frameworks = {entry.plugin for entry in entries if entry.component.provides_backend}
    worker_plugins = {
        entry.plugin: entry.version
        for entry in entries
        if entry.kind not in ("data_source", "engine")
        and entry.plugin not in ("nahas-core", *frameworks)
    }
    plugin_requirements = [
        _read_install_source(name) or f"{name}=={version}"
        for name, version in worker_plugins.items()
    ]
    return [*_resolve_source_requirements(source, plugin), *plugin_requirements]


def anchor_path(argument: str) -> str:
    """Make `argument` absolute if it is a path, since uv runs in another directory.

    A bare name such as `torch` or `3.14` never refers to an entry of the current directory.
    """
    path = Path(argument).expanduser()
    is_path = "/" in argument or os.sep in argument or argument.endswith((".whl", ".tar.gz"))
    return str(path.absolute()) if is_path and path.exists() else argument


def find_interpreter(plugin: str) -> str:
    """Return an interpreter that `plugin` supports, preferring the running one."""
    limit = _UNSUPPORTED_PYTHON.get(plugin)
    if sys.version_info >= _MINIMUM_PYTHON and (limit is None or sys.version_info < limit):
        return sys.executable
    minimum = ".".join(map(str, _MINIMUM_PYTHON))
    specifier = f">={minimum},<{limit[0]}.{limit[1]}" if limit else f">={minimum}"
    try:
        return _run_uv(["python", "find", "--system", "--no-project", specifier], "find Python")
    except NahasError:
        raise NahasError(
            f"{plugin} needs Python {specifier}, and none was found. Install Python {minimum} "
            f"(for example, `uv python install {minimum}`), or give its path with --python."
        ) from None


def create_environment(directory: Path, python: str) -> Path:
    """Create a virtual environment in `directory` from `python`, and return its interpreter."""
    arguments = ["venv", "--no-project", f"--python={python}", str(directory)]
    _run_uv(arguments, f"create an environment with Python {python}")
    return directory / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def install_packages(python: str, arguments: Sequence[str], progress: bool) -> None:
    """Run `uv pip install` with `arguments` for the interpreter `python`."""
    options = [f"--python={python}", "--compile-bytecode", "--no-sources"]
    _run_uv(["pip", "install", *options, *arguments], f"install into {python}", progress)


def _run_uv(arguments: Sequence[str], action: str, progress: bool = False) -> str:
    """Run uv and return its stdout. With `progress`, its stderr goes to the terminal."""
    with tempfile.TemporaryDirectory() as working_directory:
        # uv searches upward for project settings, and stops at a workspace root. The user's own
        # uv configuration still applies, which --no-config would disable.
        Path(working_directory, "pyproject.toml").write_text("[tool.uv.workspace]\n")
        process = subprocess.run(
            [uv.find_uv_bin(), "--no-python-downloads", *arguments],
            cwd=working_directory,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if progress else subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    if process.returncode:
        last_lines = (process.stderr or "Its error is printed above.").strip().splitlines()[-6:]
        raise NahasError("\n".join([f"uv could not {action}.", *last_lines]))
    return process.stdout.strip()
