"""From what a user calls a game to ale-py's name for it, or to the Gymnasium id of an environment of their own."""

import re
from dataclasses import dataclass

import ale_py
import gymnasium

from reverie.experiment.errors import UsageError, unknown

gymnasium.register_envs(ale_py)


@dataclass(frozen=True)
class Game:
    name: str  # what the run records: the Gymnasium id if one was given, else the ROM's name
    rom: str  # empty for an environment that is not an Atari game
    protocol: dict[str, float]  # the settings that an id brings with it


def squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _atari_specs() -> list[gymnasium.envs.registration.EnvSpec]:
    return [spec for spec in gymnasium.registry.values() if spec.entry_point == "ale_py.env:AtariEnv"]


def roms() -> list[str]:
    return sorted({spec.kwargs["game"] for spec in _atari_specs()})


def find_game(text: str) -> Game:
    """Imports nothing that the text names."""
    text = text.removeprefix("ale_py:")
    for rom in roms():
        if squeezed(rom) == squeezed(text):
            return Game(rom, rom, {})
    for spec in _atari_specs():
        if squeezed(spec.id) == squeezed(text):
            rom, sticky = spec.kwargs["game"], spec.kwargs["repeat_action_probability"]
            if not isinstance(spec.kwargs["frameskip"], int):
                fixed = spec.id.replace("-v", "NoFrameskip-v")
                raise UsageError(f"{spec.id} skips a random number of frames, which is not supported; use {fixed}")
            # Sticky actions take the place of no-op starts (Machado et al. 2018).
            starts = {"environment.noop_max": 0} if sticky else {}
            return Game(spec.id, rom, {"environment.sticky": sticky, **starts})
    if ":" in text or text in gymnasium.registry:
        return Game(text, "", {})
    is_id = re.search(r"-v\d+$", text)
    raise unknown("game", text[:100] if is_id else text[:100].lower(), gymnasium.registry if is_id else roms())
