from nahas_core.testing import NormalizerSuite


class TestEwma(NormalizerSuite):
    name = "ewma"
