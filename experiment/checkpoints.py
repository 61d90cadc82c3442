"""Checkpoints: nested dictionaries of arrays and JSON values, in safetensors files. Loading one runs no code."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from reverie.experiment.errors import UsageError
from reverie.experiment.files import write_atomically
from reverie.experiment.older_runs import ADDED_SETTINGS
from reverie.experiment.settings import Settings

State = dict[str, Any]
HISTORY_LENGTH = 16


def _checksum(structure: str, arrays: dict[str, np.ndarray]) -> str:
    checksum = zlib.crc32(structure.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].data, checksum)
    return str(checksum)


def save(path: Path, state: State) -> None:
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: set_aside(item, f"{name}/{key}") for key, item in value.items()}
        if isinstance(value, np.ndarray):
            arrays[name[1:]] = np.asarray(value, order="C")
            return {"$array": name[1:]}
        return value

    structure = json.dumps(set_aside(state, ""))
    write_atomically(path, safetensors.numpy.save(arrays, {"state": structure, "crc32": _checksum(structure, arrays)}))


def _previous(path: Path) -> Path:
    return path.with_suffix(".previous")


def replace(path: Path, state: State) -> None:
    """Saves, and keeps the checkpoint that was there for `mend`."""
    if path.exists():
        write_atomically(_previous(path), path.read_bytes())
    save(path, state)


def mend(path: Path) -> str:
    """Puts the previous checkpoint in the place of a damaged one. Returns what happened, if anything."""
    if not (path.exists() and _previous(path).exists()):
        return ""
    try:
        load(path)
        return ""
    except UsageError as damage:
        try:
            load(_previous(path))
        except UsageError:
            raise damage from None
        path.replace(path.with_suffix(".damaged"))
        _previous(path).replace(path)
        return f"Going back one checkpoint, because {damage}"


def load(path: Path) -> State:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except FileNotFoundError:
        raise UsageError(f"the checkpoint {path} is missing") from None
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise UsageError(f"the checkpoint {path} is damaged: {error}") from None
    if metadata.get("crc32") != _checksum(metadata.get("state", ""), arrays):
        raise UsageError(f"the checkpoint {path} is damaged: its checksum is wrong")
    return json.loads(metadata["state"], object_hook=lambda item: arrays[item["$array"]] if "$array" in item else item)


def check_fits(state: State, settings: Settings, config_path: Path) -> None:
    made_with = ADDED_SETTINGS[settings.algorithm] | state["settings"]
    for key, value in settings.fixed.items():
        if made_with[key] != value:
            raise UsageError(f"{config_path} does not match the run's checkpoints: {key} has been changed")


def add_to_history(folder: Path, steps: int, state: State) -> None:
    """Keeps the first, the last and an even spread between, by dropping the one whose neighbours are closest."""
    save(folder / f"{steps}.safetensors", state)
    kept = sorted(int(path.stem) for path in folder.glob("*.safetensors") if path.stem.isdecimal())
    if len(kept) > HISTORY_LENGTH:
        crowded = min(range(1, len(kept) - 1), key=lambda i: kept[i + 1] - kept[i - 1])
        (folder / f"{kept[crowded]}.safetensors").unlink()
