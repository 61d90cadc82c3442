"""YAML as people write it, read strictly: a repeated key is an error, and size and nesting are limited."""

from pathlib import Path
from typing import Any

import yaml

from reverie.experiment.errors import UsageError

MAX_BYTES = 65_536
MAX_DEPTH = 10
MAX_VALUES = 10_000


class _Loader(yaml.SafeLoader):
    """Leaves numbers as text for the settings' types to read: YAML 1.1 takes 010 for 8 and 1:30 for 90."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value!r} is repeated", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


def _check_size(text: str | bytes, source: str) -> None:
    """Refuses deep nesting and aliases that multiply, before anything is built from them."""
    values = 0
    opened: list[tuple[str | None, int]] = []
    anchored_values: dict[str | None, int] = {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored_values[anchor] = values - before
        elif isinstance(event, yaml.AliasEvent) and event.anchor in dict(opened):
            raise UsageError(f"{source}: the alias {event.anchor!r} refers to itself")
        values += anchored_values.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH:
            raise UsageError(f"{source}: nested more than {MAX_DEPTH} levels deep")
        if values > MAX_VALUES:
            raise UsageError(f"{source}: holds more than {MAX_VALUES:,} values")


def parse(text: str | bytes, source: str) -> Any:
    if len(text) > MAX_BYTES:
        raise UsageError(f"{source}: larger than {MAX_BYTES:,} bytes")
    try:
        _check_size(text, source)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{source}{line}: {error.problem}") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{source}: {str(error).splitlines()[0]}") from None


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = parse(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(content, dict | None):
        raise UsageError(f"{path}: expected settings as 'key: value' lines")
    return content or {}
