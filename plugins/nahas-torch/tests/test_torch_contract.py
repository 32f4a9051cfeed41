from nahas_core.testing import FrameworkSuite, TrainerSuite


class TestTorch(FrameworkSuite):
    name = "torch"


class TestCausalTransformer(TrainerSuite):
    name = "transformer"
    options = {"width": 8, "feedforward": 8}
    settings = {"train": {"framework": "torch", "epochs": 3, "learning_rate": 0.01}}
