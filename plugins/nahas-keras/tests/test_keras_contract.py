import pytest
from releases import FORMAT_VERSIONS, check_stored_forecasts

from nahas_core.testing import FrameworkSuite


class TestKeras(FrameworkSuite):
    name = "keras"


class TestTensorFlow(FrameworkSuite):
    name = "tensorflow"


@pytest.mark.parametrize("version", FORMAT_VERSIONS)
def test_networks_of_earlier_releases_reproduce_their_forecasts(version, home):
    models = check_stored_forecasts(version, home, ["nahas-torch"], {"train.framework": "keras"})
    assert models >= {"ridge", "lstm", "transformer"}
