"""Code of the user's own, which settings name as `module:Name`, and whether the user has agreed to run it."""

import hashlib
import importlib
import importlib.util
import os
import site
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from reverie.experiment.errors import UsageError

NAME_PATTERN = r"^[A-Za-z_][\w.]*:[A-Za-z_]\w*$"
_marks_of_this_process: set[Path] = set()


def location(name: str) -> Path:
    """The file or folder of the top-level module. Finding it runs none of it."""
    module, spec = name.partition(":")[0].partition(".")[0], None
    if module != "__main__":  # which workers cannot import
        spec = importlib.util.find_spec(module) or PathFinder.find_spec(module, [os.fspath(Path.cwd())])
    if spec is None:
        raise UsageError(f"cannot find the module of {name}, in the working folder or among the installed ones")
    return Path(next(iter(spec.submodule_search_locations or ()), spec.origin or module))


def import_module(name: str) -> Any:
    """The working folder joins the import path only here, and last, so that nothing in it stands in for a library."""
    location(name)
    if os.fspath(Path.cwd()) not in sys.path:
        sys.path.append(os.fspath(Path.cwd()))
    try:
        return importlib.import_module(name.partition(":")[0])
    except Exception as error:
        raise UsageError(f"importing {name} failed: {type(error).__name__}: {error}") from error


def load(name: str) -> Any:
    module, attribute = import_module(name), name.partition(":")[2]
    if not callable(getattr(module, attribute, None)):
        raise UsageError(f"{module.__name__} has no class or function {attribute!r}")
    return getattr(module, attribute)


def to_ship(names: list[str]) -> list[str]:
    """The modules that a cluster's other nodes lack, because they are not installed."""
    installed = sys.prefix, sys.base_prefix, site.getusersitepackages()
    libraries = [Path(folder, part) for folder in installed for part in ("lib", "lib64", "local")] + [
        Path(installed[2])
    ]
    places = {location(name) for name in names}
    return sorted(str(place) for place in places if place.exists() and not any(map(place.is_relative_to, libraries)))


def _mark(name: str) -> Path:
    settings_folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return settings_folder / "reverie" / "trusted" / hashlib.sha256(f"{name} {location(name)}".encode()).hexdigest()


def trust(names: list[str]) -> None:
    """Remembers that this user chose to run each name, from where it is now."""
    for mark in map(_mark, names):
        _marks_of_this_process.add(mark)
        with suppress(OSError):  # the next command will then ask again
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()


def require_trust(names: list[str], source: Path, is_given: bool) -> None:
    if is_given:
        return trust(names)
    if unknown := [name for name in names if _mark(name) not in _marks_of_this_process and not _mark(name).exists()]:
        listed = ", ".join(f"{name} in {location(name)}" for name in unknown)
        raise UsageError(f"{source} names code that you have not run: {listed}. To run it, add --trust (trust=True)")
