"""Downloads, identifies and loads a checkpoint."""

import hashlib
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Any

from nahas_core.plugin import NahasError

_WEIGHTS_FILENAME = "model.safetensors"
# By the SHA-256 of the weights, since a name can be given newer ones.
_RELEASE_DATES = {
    # amazon/chronos-bolt-tiny
    "75068728d376d2bec670379eeef4bfb4d24c0cfe24d957451f8d19b447030a32": date(2024, 11, 26),
    # amazon/chronos-2
    "ddcda3c7508bf2528087723e98a20707cc04b7f370ae275a9fd88078ddba4f42": date(2025, 10, 20),
}


@dataclass(frozen=True)
class Checkpoint:
    directory: Path
    revision: str | None
    """The commit on the Hub; None for a local directory."""
    sha256: str

    @property
    def release_date(self) -> date | None:
        return _RELEASE_DATES.get(self.sha256)


def fetch_checkpoint(name: str, revision: str | None) -> Checkpoint:
    """Return the checkpoint in the directory `name`, or else download `revision` from the Hub."""
    from huggingface_hub import snapshot_download

    directory = Path(name).expanduser()
    try:
        if directory.is_dir():
            revision = None
        else:
            filenames = ["config.json", _WEIGHTS_FILENAME]
            directory = Path(snapshot_download(name, revision=revision, allow_patterns=filenames))
            revision = directory.name
        with (directory / _WEIGHTS_FILENAME).open("rb") as file:
            return Checkpoint(directory, revision, hashlib.file_digest(file, "sha256").hexdigest())
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise NahasError(
            f"The checkpoint {name} cannot be read ({cause}). Check its name and the network, or "
            f"set model.repository to a directory with config.json and {_WEIGHTS_FILENAME}."
        ) from error


@lru_cache(maxsize=1)  # reused by a worker's later jobs
def load_pipeline(checkpoint: Checkpoint, device: str) -> Any:
    """Return the pipeline of `checkpoint` on `device`: auto, cpu or cuda."""
    import torch
    from chronos import BaseChronosPipeline

    if device == "cuda" and not torch.cuda.is_available():
        raise NahasError("train.device is cuda, but PyTorch finds no GPU. Set train.device=cpu.")
    try:
        pipeline = BaseChronosPipeline.from_pretrained(
            checkpoint.directory.absolute(),
            device_map="cuda" if device != "cpu" and torch.cuda.is_available() else "cpu",
        )
    except (OSError, ValueError) as error:
        raise NahasError(f"{checkpoint.directory} is not a Chronos model: {error}") from error
    if not hasattr(pipeline, "quantiles"):
        raise NahasError(
            "The first Chronos models sample paths and give no quantiles. Set model.checkpoint to "
            "amazon/chronos-2 or amazon/chronos-bolt-tiny."
        )
    return pipeline
