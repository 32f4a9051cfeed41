"""The hash of a user's model, which decides whether a study reuses a job."""

import textwrap

import pytest

from nahas_custom.fingerprint import Fingerprint
from nahas_custom.loading import _execute_source

PREAMBLE = """
import dataclasses, datetime, enum, functools, pathlib

class Mode(enum.Enum):
    FAST, SLOW = 1, 2

@dataclasses.dataclass(frozen=True, slots=True)
class Size:
    width: int

@dataclasses.dataclass(slots=True)
class Builder:
    width: int

    def get_width(self):
        return self.width

def build():
    return SETTING
"""


def compute_hash(tmp_path, source):
    source = PREAMBLE + textwrap.dedent(source)
    return Fingerprint(_execute_source(source, str(tmp_path / "model.py"), "build")).sha256


@pytest.mark.parametrize(
    "template",
    [
        "SETTING = Mode({})",
        "SETTING = range({})",
        "SETTING = Size({})",
        "SETTING = Builder({}).get_width",
        "SETTING = datetime.timedelta(hours={})",
        "SETTING = pathlib.Path('weights{}.pt')",
        "@functools.cache\ndef SETTING():\n    return {}",
    ],
)
def test_hash_covers_values_without_public_attributes(tmp_path, monkeypatch, template):
    monkeypatch.syspath_prepend(tmp_path)  # Restores sys.path, which loading a model extends.
    original, repeated, changed = (compute_hash(tmp_path, template.format(n)) for n in (1, 1, 2))
    assert original == repeated
    assert original != changed
