from nahas_core.testing import TrainerSuite


class TestMixer(TrainerSuite):
    name = "mixer"
    settings = {"train": {"framework": "torch", "epochs": 3, "learning_rate": 0.01}}
