"""The built-in components pass the contract suites."""

import pytest
from support import REGISTRY, simulate_frame

import nahas_core as nahas
from nahas_core import testing

MODES = ["zscore", "minmax", "robust"]


NORMALIZERS = [
    *(("global", {"scaler": scaler}) for scaler in ["standard", "minmax", "robust"]),
    *(("local", {"x": "returns", "y": y}) for y in ["anchored", "relative_last", *MODES]),
    *(("local", {"x": x, "y": y}) for x in MODES for y in ["anchored", x]),
]


class TestNormalizers(testing.NormalizerSuite):
    @pytest.fixture(autouse=True, params=NORMALIZERS, ids=str)
    def _select_component(self, request):
        self.name, self.options = request.param


class TestRidge(testing.TrainerSuite):
    name = "ridge"


class TestIndicators(testing.IndicatorSuite):
    @pytest.fixture(autouse=True, params=REGISTRY.get_components("indicator"))
    def _select_component(self, request):
        self.name = request.param


class TestAllIndicatorsInThePipeline(testing.ForecasterSuite):
    name = "ridge"
    # Simulated markets have no taker volume.
    settings = {
        "data.indicators": sorted({*REGISTRY.get_components("indicator")} - {"taker_imbalance"})
    }


class TestBaselines(testing.BaselineSuite):
    @pytest.fixture(autouse=True, params=REGISTRY.get_components("baseline"))
    def _select_component(self, request):
        self.name = request.param


class TestSources(testing.SourceSuite):
    @pytest.fixture(autouse=True, params=["file", "sample", "simulated", "store"])
    def _select_component(self, request, prices):
        self.name = request.param
        source_options = {"file": {"path": str(prices)}, "store": {"symbol": "X"}}
        self.options = source_options.get(self.name, {})
        if self.name == "store":
            nahas.data_import(simulate_frame(), symbol="X")


class TestEngines(testing.EngineSuite):
    @pytest.fixture(autouse=True, params=["local", "inline"])
    def _select_component(self, request):
        self.name = request.param
