"""How many actors and threads a run gets, and where each role goes."""

from dataclasses import dataclass

from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.world_settings import WorldSettings

LEAST_EMULATORS = 4  # per actor, under `auto`: fewer would waste the batched inference
LEAST_EPISODES = 2  # in a worker's share
LONG_JOB = 5  # the time that a start or a long job may take, in `hung_seconds`
MOST_LEARNER_THREADS = 8  # these networks gain nothing from more


@dataclass(frozen=True)
class Placement:
    actors: int
    actor_cpus: int  # reserved by each; 0 where reserving would leave some of them waiting for ever
    learner_gpus: int
    learner_threads: int


def learner_gpus(device: str, free_gpus: int) -> int:
    return int(device == "cuda" or (device == "auto" and free_gpus > 0))


def world_learner_threads(settings: WorldSettings, driver_cores: int) -> int:
    """The workers are idle while V and M train."""
    threads = settings.learner.threads
    return min(MOST_LEARNER_THREADS, driver_cores) if threads == "auto" else threads


def most_actors(settings: DQNSettings) -> int:
    count = settings.actors.count
    return max(1, settings.actors.emulators // LEAST_EMULATORS) if count == "auto" else count


def most_workers(settings: WorldSettings) -> int:
    """Under `auto`, more would each get too few episodes to batch."""
    evolution = settings.evolution
    episodes = evolution.population * (evolution.most_tracks // (1 + evolution.heats) or 1)
    return max(1, episodes // LEAST_EPISODES) if evolution.workers == "auto" else evolution.workers


def place(settings: DQNSettings, free_cpus: int, free_gpus: int, driver_cores: int) -> Placement:
    """A learner without a GPU sits on the driver's node."""
    gpus = learner_gpus(settings.learner.device, free_gpus)
    actors = settings.actors.count
    if actors == "auto":
        # A learner on the CPU needs several cores for each one that feeds it; a GPU takes all that it can get.
        spare = free_cpus - 2 if gpus else free_cpus // 4
        actors = max(1, min(spare, most_actors(settings)))
    threads = settings.learner.threads
    if threads == "auto":
        threads = max(1, min(MOST_LEARNER_THREADS, driver_cores - min(actors, driver_cores // 4) - 1))
    return Placement(actors, int(free_cpus >= actors + 2), gpus, threads)
