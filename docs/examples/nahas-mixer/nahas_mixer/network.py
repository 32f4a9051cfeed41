"""The module of the mixer architecture."""

from torch import Tensor, nn

from nahas_core.plugin import Task
from nahas_mixer.components import MixerOptions


class Mixer(nn.Module):
    def __init__(self, options: MixerOptions, task: Task) -> None:
        super().__init__()
        self.embedding = nn.Linear(len(task.channels), options.width)
        self.time_mixer = nn.Sequential(nn.Linear(task.window, task.window), nn.GELU())
        self.feature_mixer = nn.Sequential(nn.Linear(options.width, options.width), nn.GELU())

    def forward(self, inputs: Tensor) -> Tensor:
        """Map [batch, time, channel] to [batch, feature]."""
        hidden = self.embedding(inputs)
        features: Tensor = (hidden + self.time_mixer(hidden.mT).mT)[:, -1]
        return features.add(self.feature_mixer(features))
