"""Builds a run's settings from layers: the preset, then a file, then single keys."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from reverie.experiment import own_code, yaml_text
from reverie.experiment.dqn_settings import Conv, DQNSettings
from reverie.experiment.errors import UsageError, unknown
from reverie.experiment.older_runs import ADDED_SETTINGS
from reverie.experiment.settings import Section, Settings
from reverie.experiment.world_settings import WorldSettings

Tree = dict[str, Any]
ALGORITHMS: dict[str, type[Settings]] = {"dqn": DQNSettings, "world-model": WorldSettings}


def kind_of(algorithm: object) -> type[Settings]:
    if str(algorithm) not in ALGORITHMS:
        raise unknown("algorithm", str(algorithm), ALGORITHMS)
    return ALGORITHMS[str(algorithm)]


@functools.cache
def presets(algorithm: str) -> Tree:
    return yaml_text.read_mapping(Path(__file__).with_name("preset_files") / f"{algorithm}.yaml")


def keys(section: type[Section], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each dotted key and its meaning."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field.description or ""


def flatten(kind: type[Section], tree: Mapping[str, Any], prefix: str = "") -> Tree:
    """The same settings under dotted keys, however they were nested. Unknown keys are refused."""
    known = dict(keys(kind))
    flat: Tree = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        if key in known:
            found = {key: value}
        elif isinstance(value, Mapping) and value:
            found = flatten(kind, value, f"{key}.")
        elif not any(other.startswith(f"{key}.") for other in known):
            misplaced = [other for other in known if other.rpartition(".")[2] == key.rpartition(".")[2]]
            raise unknown("setting", key, misplaced or known)
        elif value is None or value == {}:
            continue
        else:
            raise UsageError(f"{key} is a group of settings, and cannot be {value!r}")
        if repeated := found.keys() & flat.keys():
            raise UsageError(f"the key {min(repeated)!r} is repeated")
        flat |= found
    return flat


def merge(*layers: Tree) -> Tree:
    """Later layers win. One that gives any limit replaces all earlier limits."""
    merged: Tree = {}
    for layer in layers:
        if any(key.startswith("limits.") for key in layer):
            merged = {key: value for key, value in merged.items() if not key.startswith("limits.")}
        merged |= layer
    return merged


def preset_layer(algorithm: str, name: str, game: str = "") -> Tree:
    kind = kind_of(algorithm)
    if name not in presets(algorithm):
        raise unknown(f"{algorithm} preset", name, presets(algorithm))
    preset = presets(algorithm)[name]
    base = preset_layer(algorithm, preset["base"]) if "base" in preset else {}
    exceptions = flatten(kind, preset.get("games", {}).get(game, {}))
    return merge(base, flatten(kind, preset["settings"]), exceptions, {"algorithm": algorithm, "preset": name})


def parse_assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"a setting is given as key=value, not {text!r}")
    return key.strip(), yaml_text.parse(value, f"the value of {key}")


def checked[S: Section](section: type[S], values: Tree) -> S:
    """Validates `values`, and puts the first fault in one line."""
    try:
        return section.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "value_error":
            raise UsageError(str(fault["ctx"]["error"])) from None
        # The place of a fault in a union ends with the name of the member that was tried.
        key = ".".join(str(part) for part in fault["loc"] if isinstance(part, int) or part.isidentifier())
        if fault["type"] == "extra_forbidden":
            raise unknown("key in network.convs", str(fault["loc"][-1]), Conv.model_fields) from None
        if fault["type"] == "missing":
            raise UsageError(f"{key} is missing") from None
        given = f"{fault['input']:.15g}" if isinstance(fault["input"], float) else repr(fault["input"])
        raise UsageError(f"{key} cannot be {given[:60]}: {fault['msg'].replace('Input should', 'it must')}") from None


def build[S: Section](kind: type[S], flat: Tree) -> S:
    tree: Tree = {"limits": {}}
    for key, value in flat.items():
        group, _, name = key.rpartition(".")
        (tree.setdefault(group, {}) if group else tree)[name] = value
    return checked(kind, tree)


def changed[S: Section](settings: S, changes: Mapping[str, Any]) -> S:
    kind = type(settings)
    return build(kind, merge(flatten(kind, settings.model_dump()), flatten(kind, changes)))


def read(path: Path) -> Settings:
    return from_tree(yaml_text.read_mapping(path), path)


def from_tree(tree: Tree, path: Path) -> Settings:
    """Settings as a run saved them, in this version or an earlier one."""
    if "algorithm" not in tree:
        raise UsageError(f"{path} is damaged: it names no algorithm")
    kind = kind_of(tree["algorithm"])
    return build(kind, ADDED_SETTINGS[tree["algorithm"]] | flatten(kind, tree))


def to_yaml(settings: Settings, without: set[str] | None = None) -> str:
    return yaml.safe_dump(settings.model_dump(exclude=without), sort_keys=False)


def read_trusted(path: Path, trust: bool) -> Settings:
    """For a run whose game or networks will be built. `trust` is the user's word that its own code may run."""
    settings = read(path)
    own_code.require_trust(settings.own_code, path.parent, trust)
    return settings
