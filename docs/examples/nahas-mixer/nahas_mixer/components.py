"""An MLP-Mixer architecture for PyTorch. Registering it does not import torch."""

from pydantic import Field

from nahas_core.plugin import Component, NetworkOptions, hookimpl


class MixerOptions(NetworkOptions):
    width: int = Field(default=16, ge=1, le=1024)
    """Features per bar."""


@hookimpl
def nahas_networks() -> list[Component]:
    summary = "Alternating linear layers over time and over features"
    build = "nahas_mixer.network:Mixer"
    return [Component("mixer", build, MixerOptions, summary, environment="torch", uses_gpu=True)]
