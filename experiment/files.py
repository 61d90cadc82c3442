"""Writing files so that a crash leaves the old content or the new, and locking them."""

import fcntl
import os
import time
from pathlib import Path
from typing import BinaryIO

from reverie.experiment.errors import UsageError


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    sync_folder(path.parent)


def output_path(given: str | os.PathLike[str] | None, default: Path, *suffixes: str) -> Path:
    """Where to write a file of one of these kinds. The suffix also keeps a slip from overwriting something else."""
    path = default if given is None else Path(given).expanduser()
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"the name of the file must end in {' or '.join(suffixes)}, unlike {path}")
    if path.is_dir():
        raise UsageError(f"{path} is a folder")
    return path


def lock(path: Path, wait_seconds: float) -> BinaryIO | None:
    """Holds `path` until the returned file is closed or the process ends. None if another holds it."""
    file = path.open("ab")
    deadline = time.monotonic() + wait_seconds
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return file
        except BlockingIOError:
            if time.monotonic() > deadline:
                file.close()
                return None
            time.sleep(0.02)


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
