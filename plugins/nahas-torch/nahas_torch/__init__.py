"""The PyTorch trainer for Nahas. Registering it does not import torch."""

from nahas_core.plugin import Component, Framework, hookimpl


@hookimpl
def nahas_trainers() -> list[Component]:
    summary = "Networks in PyTorch"
    return [Framework("torch", "nahas_torch.backend:TorchBackend", summary=summary)]
