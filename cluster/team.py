"""The roles of one DQN run: their loops, and how they form up again when one is lost or the cluster changes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray

from reverie.cluster.crew import Crew, Handle, OnWait, Ref
from reverie.cluster.placement import LONG_JOB, Placement, most_actors, place
from reverie.cluster.roles import ActorRole, EvaluatorRole, LearnerRole, ShardRole
from reverie.experiment import machine
from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.errors import RoleLostError
from reverie.replay_server.lodging import Stream


class _ClusterShrankError(Exception):
    """Ends a wait for room that the cluster no longer has."""


class Team(Crew):
    def __init__(self, settings: DQNSettings, journals: Sequence[Path | Stream], on_wait: OnWait) -> None:
        super().__init__(self._on_wait, settings.hung_seconds)
        self._settings, self._journals, self._tell_driver = settings, journals, on_wait
        self._loops: dict[Handle, Ref] = {}
        self._started: set[Handle] = set()
        self.learner: Handle = None
        self.evaluator: Handle = None
        self.actors: list[Handle] = []
        self.shards: list[Handle] = [None] * len(journals)
        self.placement = self._best_placement()
        self.ask_for_room(most_actors(settings) + 2)

    def _best_placement(self) -> Placement:
        return place(self._settings, self.room("CPU"), self.room("GPU"), machine.cores())

    def _on_wait(self, reason: str, has_no_node: bool = False) -> None:
        self._tell_driver(reason, has_no_node)
        if has_no_node and self._best_placement() != self.placement:
            raise _ClusterShrankError

    def could_grow(self) -> bool:
        best = self.placement if self._settings.deterministic else self._best_placement()
        return best.actors > self.placement.actors or best.learner_gpus > self.placement.learner_gpus

    def ask_shards(self, method: str) -> list[Any]:
        return self.gather({shard: getattr(shard, method).remote() for shard in self.shards})

    def form(self, checkpoint: Callable[[], dict[str, Any] | None]) -> None:
        """Ends the loops, and starts each role that is missing. Those that are sound keep all that they hold."""
        while True:
            self._stand_down()
            with suppress(_ClusterShrankError):
                return self._fill(checkpoint() or {"learner": None, "shards": {}})

    def _stand_down(self) -> None:
        """Dismisses the roles that are dead or silent. Shards and the learner go first: the others wait for them."""

        def check(handle: Handle, method: str) -> None:
            try:
                if self.has(handle) and handle in self._started:
                    return self.ask(handle, method)
            except RoleLostError:
                pass
            self.dismiss(handle)

        for shard in self.shards:
            check(shard, "status")
        check(self.learner, "stop")
        for handle, ref in self._loops.items():
            with suppress(RoleLostError):
                if self.has(handle):
                    self.wait(handle, ref)
        for actor in self.actors:
            check(actor, "__ray_ready__")
        self._loops, self._started = {}, set(filter(self.has, self._started))

    def _fill(self, saved: dict[str, Any]) -> None:
        settings, old = self._settings, self.placement
        self.placement = new = self._best_placement()
        starts = {}
        for i, journal in enumerate(self._journals):
            if not self.has(self.shards[i]):
                where = "SPREAD" if isinstance(journal, Stream) else self.here
                shard = self.shards[i] = self.create(ShardRole, f"shard-{i}", scheduling_strategy=where)
                starts[shard] = shard.start.remote(settings, i, journal, saved["shards"].get(str(i)))
        if self.has(self.learner) and new.learner_gpus > old.learner_gpus:
            saved["learner"] = self.ask(self.learner, "get_state")
            self.dismiss(self.learner)
        learner_start = None
        if not self.has(self.learner):
            self.learner = self.create_learner(LearnerRole, new.learner_gpus, max_concurrency=most_actors(settings) + 3)
            learner_start = self.learner.start.remote(settings, new.learner_threads, saved["learner"])
        survivors = list(filter(self.has, self.actors))
        keeps_actors = new.actors == len(self.actors) or not survivors
        if keeps_actors:
            self._hire_actors()
        if settings.validation.games and not self.has(self.evaluator):
            self.evaluator = self.create(EvaluatorRole, "evaluator", scheduling_strategy="SPREAD")

        self.gather(starts, LONG_JOB)
        self._started |= starts.keys()
        self.gather({actor: actor.deliver.remote(self.shards) for actor in survivors}, LONG_JOB)
        if not keeps_actors:  # the emulators are dealt out anew
            for actor in survivors:
                self.dismiss(actor)
            self._hire_actors()
        steps = sum(status.steps for status in self.ask_shards("status"))
        starts = {
            actor: actor.start.remote(settings, i, new.actors, steps)
            for i, actor in enumerate(self.actors)
            if actor not in self._started
        }
        if learner_start is not None:
            self.device, self.message = self.result(self.learner, learner_start, LONG_JOB)
        self.ask(self.learner, "connect", self.shards, steps, new.actors)
        self._started.add(self.learner)
        self.gather(starts, LONG_JOB)
        self._started |= starts.keys()

    def _hire_actors(self) -> None:
        self.actors = (self.actors + [None] * self.placement.actors)[: self.placement.actors]
        for i, actor in enumerate(self.actors):
            if not self.has(actor):
                cpus = self.placement.actor_cpus
                self.actors[i] = self.create(ActorRole, f"actor-{i}", cpus=cpus, scheduling_strategy="SPREAD")
                self.actors[i].load.remote()

    def begin(self) -> None:
        self._loops = {self.learner: self.learner.run.remote()}
        self._loops |= {actor: actor.run.remote(self.learner, self.shards) for actor in self.actors}

    def still_training(self, wait_seconds: float) -> bool:
        """Raises the cause if a role has failed."""
        self.is_ready(self._loops[self.learner], wait_seconds)
        ended, going = ray.wait(list(self._loops.values()), num_returns=len(self._loops), timeout=0)
        self.gather({handle: ref for handle, ref in self._loops.items() if ref in ended})
        return bool(going)

    def stop(self) -> None:
        """Lets each actor finish its chunk."""
        self.ask(self.learner, "stop")
        self.gather(self._loops)
