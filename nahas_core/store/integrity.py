"""Verification of a run directory, which may be damaged or come from someone else."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from safetensors import SafetensorError

from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.errors import NahasError
from nahas_core.pipeline.results import RunResult
from nahas_core.store.formats import check_format, upgrade_result
from nahas_core.store.results import parse_result, summarize_result
from nahas_core.store.runs import RECORD_FILENAME

_RUN_ID_PATTERN = r"[A-Za-z]\w{0,39}-[0-9a-f]{10,16}"


class DamagedRunError(NahasError):
    """A file of a run is missing, truncated or modified."""


class _RecordSchema(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    id: str
    created: int = Field(ge=0, lt=2**45)
    format: int
    first_time: int = Field(gt=-(2**62), lt=2**62)
    first_actual: float
    last_time: int = Field(gt=-(2**62), lt=2**62)
    last_actual: float
    summary: dict[str, Any]
    result: dict[str, Any]
    sha256: dict[str, str] = {}
    """The hash of each array file. Formats 1 and 2 have none."""


def read_run_directory(directory: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the record and the array files of a run, or raise `DamagedRunError`."""
    path = directory / RECORD_FILENAME
    try:
        record = json.loads(path.read_bytes())
        schema = _RecordSchema.model_validate(record)
        check_format(schema.id, schema.format)
        document = upgrade_result(
            json.loads(json.dumps(schema.result, allow_nan=False)), schema.format
        )
        result = parse_result(document)
        if result.run != schema.id or not re.fullmatch(_RUN_ID_PATTERN, schema.id, re.ASCII):
            raise ValueError("invalid id")
        record["summary"] = summarize_result(result)
        files = {}
        for name in ("test", "validation", "model") if isinstance(result, RunResult) else ("test",):
            path = directory / f"{name}.safetensors"
            content = files[path.name] = path.read_bytes()
            expected_hash = schema.sha256.get(path.name)
            if expected_hash and expected_hash != hashlib.sha256(content).hexdigest():
                raise ValueError("checksum mismatch")
            Bundle.from_bytes(content)
    except FileNotFoundError:
        raise DamagedRunError(f"{path} is missing.") from None
    except (SafetensorError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise DamagedRunError(f"{path} is damaged.") from None
    return record, files
