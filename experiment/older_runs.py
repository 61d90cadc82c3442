"""What a run folder from an earlier version lacks."""

from typing import Any

# Each setting that is newer than the first run folders, with the value that makes such a run behave as it did.
ADDED_SETTINGS: dict[str, dict[str, Any]] = {
    "dqn": {
        "deterministic": False,
        "hung_seconds": 60,
        "network.own": None,
        "network.vector_size": None,
        "replay.redis_urls": None,
        "replay.clip_rewards": True,
    },
    "world-model": {
        "deterministic": False,
        "hung_seconds": 60,
        "spaces": None,
        "vision.rounds": None,
        "memory.joint": False,
        "memory.head_units": 0,
        "memory.world": False,
        "evolution.fitness": "real",
        "evolution.step": "rank",
        "dream.temperature": 1.0,
        "dream.decisions": 100,
        "dream.rollouts": 32,
        "dream.end_penalty": 0.0,
        "dream.enough": None,
        "dream.generations": 100,
        "dream.curiosity": 0.0,
    },
}
