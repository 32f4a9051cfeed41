"""The wire format: length-prefixed bundles over a pipe."""

from typing import IO

import numpy as np

from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.mapped_arrays import (
    MIN_MAPPED_BYTES,
    allocate_array,
    release_mapped_pages,
)

#: The start of a worker's first line, followed by the core version. It must never change.
HANDSHAKE_PREFIX = b"nahas-worker "


_CHUNK_BYTES = 16 << 20


def send_bundle(pipe: IO[bytes], bundle: Bundle) -> None:
    """Write `bundle` without its large arrays, and then the bytes of each of those."""
    large_arrays = {
        name: array for name, array in bundle.arrays.items() if array.nbytes >= MIN_MAPPED_BYTES
    }
    small_arrays = {
        name: array for name, array in bundle.arrays.items() if name not in large_arrays
    }
    layouts = {name: [array.shape, array.dtype.name] for name, array in large_arrays.items()}
    data = Bundle(small_arrays, {"info": dict(bundle.info), "layouts": layouts}).to_bytes()
    pipe.write(len(data).to_bytes(8))
    pipe.write(data)
    for array in large_arrays.values():
        pipe.write(np.ascontiguousarray(array).data)
        release_mapped_pages()
    pipe.flush()


def receive_bundle(pipe: IO[bytes]) -> Bundle | None:
    """Return the next bundle, or None at EOF."""
    size = int.from_bytes(pipe.read(8))
    data = pipe.read(size)
    if not size or len(data) < size:
        return None
    message = Bundle.from_bytes(data)
    arrays = dict(message.arrays)
    for name, (shape, dtype) in message.info["layouts"].items():
        arrays[name] = allocate_array(tuple(shape), dtype)
        content = arrays[name].reshape(-1).view(np.uint8)
        for chunk in np.split(content, range(_CHUNK_BYTES, len(content), _CHUNK_BYTES)):
            if len(data := pipe.read(len(chunk))) < len(chunk):
                return None
            chunk[:] = np.frombuffer(data, np.uint8)
        release_mapped_pages()
    return Bundle(arrays, message.info["info"])
