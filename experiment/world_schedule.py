"""The order of a World Models run's stages, and how much each may take."""

import math
from typing import NamedTuple

from reverie.experiment.world_settings import WorldSettings

STAGES = ("collect", "vision", "encode", "memory", "evolve", "explore")
MADE_BY = {"rollouts": "collect", "vision": "vision", "memory": "memory"}
EXPLORER_EFFORT = 1 / 4  # beside that of evolving C


class Budget(NamedTuple):
    most: int | None  # None: until the run's limits
    unit: str
    share: float = math.inf  # of --minutes or --steps, for this round alone


def reused(settings: WorldSettings) -> list[str]:
    """What the run takes from `start.run`."""
    parts = list(MADE_BY)[: list(MADE_BY).index(settings.start.reuse) + 1] if settings.start.run else []
    return [part for part in parts if part != "memory" or settings.controller.memory]


def _vision_rounds(settings: WorldSettings) -> int:
    return min(settings.vision.rounds or settings.rounds, settings.rounds)


def stages(settings: WorldSettings, round: int) -> list[str]:
    skipped = [MADE_BY[part] for part in reused(settings) if round == 0]
    wanted = {
        "vision": round < _vision_rounds(settings),
        "memory": settings.controller.memory,
        "explore": settings.dream.curiosity > 0 and round + 1 < settings.rounds,
    }
    return [stage for stage in STAGES if stage not in skipped and wanted.get(stage, True)]


def budget(settings: WorldSettings, round: int, stage: str, unencoded_shards: int) -> Budget:
    collect, vision, memory, evolution = settings.collect, settings.vision, settings.memory, settings.evolution
    if stage == "collect":  # the first shard is the held-out one
        shards = 1 + math.ceil(collect.rollouts / collect.shard_rollouts)
        return Budget(shards, "shards", collect.share / settings.rounds)
    if stage == "vision":
        return Budget(vision.updates, "updates", vision.share / _vision_rounds(settings))
    if stage == "encode":
        return Budget(unencoded_shards, "shards")
    if stage == "memory":
        return Budget(memory.updates, "updates", memory.share / settings.rounds)
    if settings.in_dreams:
        effort = EXPLORER_EFFORT if stage == "explore" else 1
        share = evolution.share * effort / (1 + EXPLORER_EFFORT * (settings.dream.curiosity > 0)) / settings.rounds
        return Budget(math.ceil(settings.dream.generations * effort), "generations", share)
    if round + 1 < settings.rounds:
        return Budget(evolution.early_generations, "generations", evolution.share / (settings.rounds - 1))
    return Budget(None, "generations")
