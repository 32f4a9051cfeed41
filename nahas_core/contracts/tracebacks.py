"""Tell users' code from libraries, to report where an exception was raised."""

import sysconfig
import traceback
from pathlib import Path


def is_library_path(path: str) -> bool:
    """Return whether the source file `path` is in the standard library, a package or Nahas."""
    parts = Path(path).parts
    is_packaged = any(part.endswith("-packages") for part in parts)
    is_nahas = any(part.startswith("nahas_") for part in parts[:-1])
    return is_packaged or is_nahas or path.startswith((sysconfig.get_path("stdlib"), "<frozen"))


def locate_exception(error: BaseException) -> str:
    """Return the file and line of the innermost user frame of `error`, or else of its last one."""
    frames = traceback.extract_tb(error.__traceback__)
    user_frames = [frame for frame in frames if not is_library_path(frame.filename)]
    frame = (user_frames or frames)[-1]
    code = f" (`{frame.line}`)" if user_frames and frame.line else ""
    return f"{'/'.join(Path(frame.filename).parts[-2:])}, line {frame.lineno}{code}"
