"""Contract suites. Subclass one in a pytest module and set `name` to your component's:

class TestMine(NormalizerSuite):
    name = "mine"
    options = {"span": 10}
"""

from nahas_core.testing.engines import EngineSuite
from nahas_core.testing.frameworks import FrameworkSuite
from nahas_core.testing.inputs import BaselineSuite, ExchangeSuite, IndicatorSuite, SourceSuite
from nahas_core.testing.models import (
    ErrorModelSuite,
    ForecasterSuite,
    NormalizerSuite,
    TrainerSuite,
)

__all__ = [
    "BaselineSuite",
    "EngineSuite",
    "ErrorModelSuite",
    "ExchangeSuite",
    "ForecasterSuite",
    "FrameworkSuite",
    "IndicatorSuite",
    "NormalizerSuite",
    "SourceSuite",
    "TrainerSuite",
]
