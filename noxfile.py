"""Each part is tested in an environment of its own. `nox -l` lists the sessions."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import nox

nox.needs_version = ">=2026.12"
nox.options.default_venv_backend = "uv"
nox.options.reuse_venv = "yes"
nox.options.allow_parallel = True
# The longest first, so that parallel sessions end together.
nox.options.sessions = ["lint", "core", "plugins", "keras", "python315", "parity"]
# Most of what is installed is never imported, so modules are compiled on first use, and kept.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

ROOT = Path(__file__).parent
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
PYTHON = (ROOT / ".python-version").read_text().strip()
BUNDLED_PACKAGES = sorted(map(str, ROOT.glob("plugins/bundled/nahas_*")))
COMPETITOR_PLUGINS = "statsmodels", "sklearn", "chronos"
# Every plugin but nahas-keras, whose TensorFlow needs an older NumPy.
PLUGINS = "torch", "gamlss", "evomsn", "binance", "dask", "dashboard", *COMPETITOR_PLUGINS
MIXER_EXAMPLE = "docs/examples/nahas-mixer"
PARALLEL_OPTIONS = "-n", "auto", "--maxprocesses", "4"
LATEST_PYTHON = "3.15"
LATEST_PYTHON_TESTS = [
    "plugins/bundled/tests/study/test_search.py",
    "plugins/bundled/tests/study/test_scheduling.py",
    "plugins/nahas-torch/tests/test_torch_contract.py",
    "plugins/nahas-gamlss/tests/test_formulas.py",
    "plugins/nahas-binance/tests/test_feed.py",
    "plugins/nahas-dask/tests/test_dask.py::test_job_timeout_is_enforced_on_the_cluster",
    "plugins/nahas-dashboard/tests/test_http.py",
    "plugins/nahas-statsmodels/tests",
    "plugins/nahas-sklearn/tests",
    "plugins/nahas-chronos/tests",
]


def install(session: nox.Session, *groups: str, packages: Sequence[str] = ()) -> None:
    session.install("-e", ".", *nox.project.dependency_groups(PROJECT, *groups), *packages)


def list_editable_plugins(*names: str) -> list[str]:
    return [f"--editable=plugins/nahas-{name}" for name in names]


def check_types(session: nox.Session, *paths: str) -> None:
    session.run("mypy", *paths, env={"MYPY_CACHE_DIR": str(session.cache_dir / session.name)})


def get_interpreter(session: nox.Session, other: str) -> str:
    python = Path(session.bin).parent.parent / other / Path(session.bin).name / "python"
    return str(python.absolute())


@nox.session(python=PYTHON)
def lint(session: nox.Session) -> None:
    """ruff on all code, and the layers of the core."""
    session.install(*nox.project.dependency_groups(PROJECT, "lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    import_path = os.pathsep.join([str(ROOT), str(ROOT / "plugins/bundled")])
    session.run("lint-imports", env={"PYTHONPATH": import_path})


@nox.session(python=PYTHON)
def core(session: nox.Session) -> None:
    """The core's types and tests, with no framework installed."""
    install(session, "test", "types", "core-test")
    check_types(session, "nahas_core", *BUNDLED_PACKAGES, "docs/examples/nahas-ewma/nahas_ewma.py")
    session.run("pytest", *(session.posargs or PARALLEL_OPTIONS))


@nox.session(python=PYTHON)
def plugins(session: nox.Session) -> None:
    """Every plugin but nahas-keras, and the how-tos that need several. Downloads a 35 MB model."""
    packages = *list_editable_plugins(*PLUGINS), f"--editable={MIXER_EXAMPLE}"
    install(session, "test", "types", "plugin-test", packages=packages)
    check_types(session, *(f"plugins/nahas-{name}/nahas_{name}" for name in PLUGINS))
    tests = "tests/integration", *(f"plugins/nahas-{name}/tests" for name in PLUGINS)
    session.run("pytest", *(session.posargs or [*PARALLEL_OPTIONS, *tests, MIXER_EXAMPLE]))


@nox.session(python=PYTHON)
def keras(session: nox.Session) -> None:
    """nahas-keras, with both of its trainers."""
    install(session, "test", "types", packages=list_editable_plugins("keras"))
    check_types(session, "plugins/nahas-keras/nahas_keras")
    session.run("pytest", *(session.posargs or ["plugins/nahas-keras/tests"]))


@nox.session(python=PYTHON, requires=["plugins", "keras"])
def parity(session: nox.Session) -> None:
    """The core alone drives the environments of the plugins and keras sessions."""
    install(session, "test")
    interpreters = {
        "NAHAS_TEST_TORCH": get_interpreter(session, "plugins"),
        "NAHAS_TEST_KERAS": get_interpreter(session, "keras"),
    }
    session.run("pytest", "tests/parity", *(session.posargs or ["-n", "2"]), env=interpreters)


@nox.session(python=LATEST_PYTHON)
def python315(session: nox.Session) -> None:
    """The core and every plugin but nahas-keras on Python 3.15, with a subset of their tests."""
    install(session, "test", "plugin-test", packages=list_editable_plugins(*PLUGINS))
    with tempfile.TemporaryDirectory() as home:
        settings = "train.epochs=1", "normalizer.name=evomsn", "distribution.method=gamlss"
        session.run(
            "nahas",
            "demo",
            *(f"--set={setting}" for setting in settings),
            env={"NAHAS_HOME": home, "NAHAS_DATABASE_URL": None},
        )
    session.run("pytest", *(session.posargs or LATEST_PYTHON_TESTS))


def create_peer_environment(session: nox.Session, name: str, *requirements: str) -> str:
    """Install `requirements` in an environment of their own, and return its interpreter."""
    directory = session.cache_dir.absolute() / f"peer-{name}"
    session.run("uv", "venv", "--clear", "--python", PYTHON, str(directory))
    session.run("uv", "pip", "install", "-q", "--python", str(directory), *requirements)
    return f"{directory}/bin/python"


@nox.session(python=PYTHON, allow_parallel=False)
@nox.parametrize("suite", ["networks", "gamlss"], ids=["networks", "gamlss"])
def benchmarks(session: nox.Session, suite: str) -> None:
    """Nahas beside its peers, each in an environment of its own. Needs a quiet machine."""
    install(session, "test", packages=["psutil", *list_editable_plugins("torch", "gamlss")])
    if suite == "networks":
        requirements = {
            "keras": ["-e", ".", "-e", "plugins/nahas-keras"],
            "darts": ["darts[torch]"],
            "neuralforecast": ["neuralforecast"],
        }
        script = "speed.py"
        peers = [
            f"--{name}={create_peer_environment(session, name, *packages)}"
            for name, packages in requirements.items()
        ]
    else:
        r = session.cache_dir.absolute() / "peer-r"
        if not r.exists():
            create = "create", "-yq", "-p", str(r), "-c", "conda-forge", "r-gamlss", "r-mgcv"
            session.run("micromamba", *create, external=True)
        script, peers = "gamlss_fits.py", [f"--rscript={r}/bin/Rscript"]
        peers += [f"--ondil={create_peer_environment(session, 'ondil', 'ondil', 'pandas')}"]
    session.run("python", f"tests/benchmarks/{script}", *peers, *session.posargs)


@nox.session(python=PYTHON)
@nox.parametrize("origin", ["wheels", "git"])
def install_check(session: nox.Session, origin: str) -> None:
    """Each plugin, with only the core, in a clean environment outside the checkout. Slow."""
    names = "dask", "evomsn", "gamlss", "binance", "dashboard", *COMPETITOR_PLUGINS
    with tempfile.TemporaryDirectory() as directory, session.chdir(directory):
        if origin == "wheels":
            for package in (ROOT, *ROOT.glob("plugins/nahas-*")):
                session.run("uv", "build", "-q", "--wheel", "--out-dir", directory, str(package))
            core, *plugins = (str(*Path(directory).glob(f"nahas_{x}-*")) for x in ("core", *names))
        else:
            core = f"git+{ROOT.as_uri()}"
            plugins = [f"{core}#subdirectory=plugins/nahas-{name}" for name in names]
        engine, normalizer, gamlss, binance, dashboard, statsmodels, sklearn, chronos = plugins
        session.run("uv", "venv", "--python", LATEST_PYTHON, "clean")

        def install_packages(*packages: str) -> None:
            session.run("uv", "pip", "install", "-q", "--python", f"{directory}/clean", *packages)

        def run_program(program: str, *arguments: str) -> None:
            environment = {"NAHAS_HOME": directory, "NAHAS_DATABASE_URL": None, "UV_PYTHON": None}
            session.run(
                f"{directory}/clean/bin/{program}", *arguments, external=True, env=environment
            )

        install_packages(core)
        run_program("nahas", "demo")
        run_program("nahas", "env", "create", "torch")
        run_program("nahas", "env", "create", "keras")
        install_packages(normalizer, gamlss, binance)
        run_program("nahas", "demo", "--set=model.name=gamlss")
        run_program("nahas", "env", "sync", "torch")
        wrapped = "--set=normalizer.name=evomsn", "--set=distribution.method=gamlss"
        run_program("nahas", "demo", "--set=train.epochs=1", *wrapped)
        for framework in ("torch", "keras", "tensorflow"):
            run_program(
                "nahas", "demo", "--set=train.epochs=1", f"--set=train.framework={framework}"
            )
        run_program("nahas", "doctor")
        for package, settings in {
            statsmodels: ["name=arima"],
            sklearn: ["name=lightgbm"],
            chronos: ["name=chronos", "checkpoint=amazon/chronos-bolt-tiny"],
        }.items():
            install_packages(package)
            run_program("nahas", "demo", *(f"--set=model.{setting}" for setting in settings))
        install_packages(dashboard, *nox.project.dependency_groups(PROJECT, "test", "plugin-test"))
        dashboard_tests = ROOT / "plugins/nahas-dashboard/tests/test_http.py"
        run_program("pytest", "-q", "-p", "no:cacheprovider", str(dashboard_tests))
        install_packages(engine)
        run_program(
            "pytest", "-q", "-p", "no:cacheprovider", str(ROOT / "plugins/nahas-dask/tests")
        )
