"""Unpacks the fixture store of each format version, and checks its runs' forecasts."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import nahas_core as nahas
from nahas_core.store.formats import FORMAT_VERSION

FORMAT_VERSIONS = range(1, FORMAT_VERSION + 1)
INLINE_ENGINE = {"study.engine": "inline"}


def unpack_fixture(version, home):
    shutil.unpack_archive(Path(__file__).parent / "fixtures" / f"format-{version}.zip", home)
    return nahas.data_export(None, {"data": {"source": "store", "symbol": "SIM"}})


def check_stored_forecasts(version, home, plugins, settings=None):
    """Check the forecasts of the runs that need only `plugins`, and return their model names."""
    bars, models = unpack_fixture(version, home), set()
    for summary in nahas.runs():
        versions = getattr(nahas.show(summary.run), "versions", {"nahas-": "judged"})
        if {name for name in versions if name.startswith("nahas-")} <= {"nahas-core", *plugins}:
            stored = nahas.export(summary.run)[-2:]
            history = bars[bars.time <= stored.origin.iloc[0]]
            overrides = INLINE_ENGINE | (settings or {})
            if nahas.show(summary.run).symbols:  # A panel's last rows are those of SIM.
                history, overrides = {"SIM": history}, overrides | {"data.symbols": ["SIM"]}
            forecasts = nahas.predict(summary.run, history, overrides).forecasts
            actual = pd.DataFrame(
                [{"forecast": forecast.forecast, **forecast.quantiles} for forecast in forecasts]
            )
            expected = stored.filter(regex=r"^(forecast|q0)").to_numpy()
            assert actual.to_numpy() == pytest.approx(
                expected, rel=1e-7 if summary.framework else 1e-12
            )
            models.add(summary.model)
    return models
