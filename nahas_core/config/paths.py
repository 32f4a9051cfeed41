"""The location of the store."""

import os
from pathlib import Path


def get_home_directory() -> Path:
    """Return the absolute path of NAHAS_HOME, by default `./.nahas`."""
    return Path(os.environ.get("NAHAS_HOME") or ".nahas").expanduser().absolute()
