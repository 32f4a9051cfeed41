import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import (
    INLINE_RIDGE_SETTINGS,
    RIDGE_SETTINGS,
    install_plugin,
    run_cli,
    run_cli_json,
    simulate_frame,
)

import nahas_core as nahas
from nahas_core.contracts.registry import Registry
from nahas_core.models.normalizers.local import LocalNormalizer, LocalOptions
from nahas_core.plugin import Component, hookimpl

PLUGIN_SOURCE = """
from nahas_core.plugin import Component, hookimpl

@hookimpl
def {hook}():
    return [Component({name!r}, print)]
"""


def test_load_error_is_reported_and_other_plugins_load(site, prices):
    install_plugin(site, "unloadable", "import not_installed")
    assert "not_installed" in run_cli_json("plugins")["broken"]["unloadable"]
    assert nahas.train(prices, RIDGE_SETTINGS).test.n > 0
    with pytest.raises(
        nahas.NahasError, match=r"no normalizer 'unknown'.*local.*unloadable failed to load"
    ):
        nahas.train(prices, {**RIDGE_SETTINGS, "normalizer.name": "unknown"})


def test_third_party_component_replaces_first_party(site):
    install_plugin(site, "custom", PLUGIN_SOURCE.format(hook="nahas_forecasters", name="ridge"))
    assert Registry().get_models()["ridge"].plugin == "custom"


def test_name_conflict_between_third_parties_raises(site):
    for name in ("first", "second"):
        install_plugin(site, name, PLUGIN_SOURCE.format(hook="nahas_normalizers", name="local"))
    assert "first and second both provide" in run_cli("plugins", status=2).stderr


def test_baseline_cannot_be_replaced(site):
    install_plugin(site, "custom", PLUGIN_SOURCE.format(hook="nahas_baselines", name="drift"))
    with pytest.raises(nahas.NahasError, match="nahas-core and custom both provide"):
        Registry()


def test_unknown_hook_raises(site):
    install_plugin(site, "typo", PLUGIN_SOURCE.format(hook="nahas_normaliser", name="mine"))
    with pytest.raises(nahas.NahasError, match=r"typo.*nahas_normaliser.*nahas_normalizers"):
        Registry()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("from nahas_core.contracts.registry import Registry; Registry()", ["numpy", "pydantic"]),
        ("from nahas_core.cli.main import create_app; create_app()", []),
        ("import nahas_core; nahas_core.runs()", ["sqlalchemy"]),
        ("import nahas_core; nahas_core.studies()", ["sqlalchemy"]),
    ],
)
def test_startup_imports_only_required_libraries(code, expected):
    libraries = ["numpy", "pydantic", "sqlalchemy", "pandas", "scipy", "pyarrow", "talib", "torch"]
    script = f"{code}\nimport sys; print(*[name for name in {libraries} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == expected


def create_normalizer_plugin(change):
    class Changed(LocalNormalizer):
        def transform(self, windows):
            views = super().transform(windows)
            return replace(views, **change(views))

    class Plugin:
        @hookimpl
        def nahas_normalizers(self):
            return [Component("changed", Changed, LocalOptions)]

    return Plugin()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda views: {"inputs": views.inputs[:, 0]}, "inputs must have shape"),
        (lambda views: {"center": views.center * np.nan}, "center must be finite"),
        (lambda views: {"center": views.center[:, 0, 0]}, "center must have shape"),
        (lambda views: {"scale": -views.scale}, "scale must not be negative"),
        (lambda views: {"weights": 2 * views.weights}, "must sum to one"),
    ],
)
def test_invalid_normalizer_output_raises(change, message):
    with pytest.raises(nahas.NahasError, match=message):
        nahas.train(
            simulate_frame(),
            {**RIDGE_SETTINGS, "normalizer.name": "changed"},
            plugins=[create_normalizer_plugin(change)],
        )


def test_duplicate_views_give_same_forecast():
    def duplicate_views(views):
        weights = views.weights * [0.25, 0.75]
        return {"inputs": np.repeat(views.inputs, 2, axis=1), "weights": weights}

    settings = {**INLINE_RIDGE_SETTINGS, "window.horizon": 3}
    plugins = [create_normalizer_plugin(duplicate_views)]
    single_view_run = nahas.train(simulate_frame(), settings)
    two_view_run = nahas.train(
        simulate_frame(), {**settings, "normalizer.name": "changed"}, plugins=plugins
    )
    assert two_view_run.baselines["constant_output"].equals_persistence
    np.testing.assert_allclose(
        nahas.export(two_view_run.run).forecast, nahas.export(single_view_run.run).forecast, 1e-12
    )
