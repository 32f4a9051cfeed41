"""Arrays plus JSON: the format of every saved state and worker message."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import safetensors.numpy

from nahas_core.contracts.arrays import Array
from nahas_core.contracts.mapped_arrays import release_mapped_pages

_JSON_KEY = "__json__"
_CHUNK_BYTES = 16 << 20
_DTYPE_CODES = {"bool": "BOOL"} | {
    f"{kind}{bits}": f"{kind[0].upper()}{bits}"
    for kind in ("float", "int", "uint")
    for bits in (8, 16, 32, 64)
}


@dataclass(frozen=True)
class Bundle:
    """Named arrays and a JSON object. Loading one executes nothing."""

    arrays: Mapping[str, Array] = field(default_factory=dict)
    info: Mapping[str, Any] = field(default_factory=dict)

    def with_parts(self, **parts: "Bundle") -> "Bundle":
        """Return a copy with `parts` nested under their names. `get_part` extracts one."""
        arrays = {
            f"{name}/{key}": array
            for name, part in parts.items()
            for key, array in part.arrays.items()
        }
        info = {name: dict(part.info) for name, part in parts.items()}
        return Bundle({**self.arrays, **arrays}, {**self.info, **info})

    def get_part(self, name: str) -> "Bundle":
        prefix = f"{name}/"
        arrays = {
            key.removeprefix(prefix): array
            for key, array in self.arrays.items()
            if key.startswith(prefix)
        }
        return Bundle(arrays, self.info[name])

    def _get_stored_arrays(self) -> dict[str, Array]:
        text = json.dumps(dict(self.info), allow_nan=False).encode()
        arrays = {name: np.asarray(array, order="C") for name, array in self.arrays.items()}
        return {**arrays, _JSON_KEY: np.frombuffer(text, np.uint8)}

    def to_bytes(self) -> bytes:
        """Serialize as safetensors, with the JSON encoded in an additional uint8 array."""
        return safetensors.numpy.save(self._get_stored_arrays())

    def iterate_chunks(self) -> Iterator[memoryview]:
        """Yield the format of `to_bytes` in chunks. The library needs every array in memory."""
        arrays = sorted(self._get_stored_arrays().items(), key=lambda item: -item[1].itemsize)
        tensors, offset = {}, 0
        for name, array in arrays:
            tensors[name] = {
                "dtype": _DTYPE_CODES[array.dtype.name],
                "shape": array.shape,
                "data_offsets": [offset, offset := offset + array.nbytes],
            }
        header = json.dumps(tensors).encode()
        header += b" " * (-len(header) % 8)
        yield memoryview(len(header).to_bytes(8, "little") + header)
        for _, array in arrays:
            content = array.reshape(-1).view(np.uint8)
            for start in range(0, len(content), _CHUNK_BYTES):
                yield content[start : start + _CHUNK_BYTES].data
                release_mapped_pages()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        info = json.loads(arrays.pop(_JSON_KEY).tobytes())
        return cls(arrays, info)
