"""What a run folder from an earlier version lacks."""

from typing import Any

# Each setting that is newer than the first run folders, with the value that makes such a run behave as it did.
ADDED_SETTINGS: dict[str, dict[str, Any]] = {
    "dqn": {},
    "world-model": {
        "vision.rounds": None,
        "memory.world": False,
        "evolution.fitness": "real",
        "dream.temperature": 1.0,
        "dream.decisions": 100,
        "dream.rollouts": 32,
        "dream.generations": 100,
        "dream.curiosity": 0.0,
    },
}
