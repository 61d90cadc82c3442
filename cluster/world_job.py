"""The driver of a World Models run: rounds of collect, V, encode, M and evolve, each a piece at a time."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from reverie.cluster.job import Job, reached_limit
from reverie.experiment import checkpoints, machine, seeds, world_state
from reverie.experiment.rollouts import Shard
from reverie.experiment.run_folder import Run
from reverie.experiment.versions import versions
from reverie.experiment.world_settings import WorldSettings
from reverie.experiment.world_state import WorldState

SPELL_SECONDS = 5
SPELL_SHARDS = {"vision": 6, "memory": 16}  # that the learner holds at once
BASIS_SHARDS = 8
CLOSING_MARGIN_SECONDS = 3


class _HaltError(Exception):
    """Ends a wait for the pool. The state is that after the last whole piece."""


class WorldJob(Job[WorldSettings]):
    def _work(self) -> None:
        from reverie.cluster.crew import Crew  # these import Ray, which `connect` has loaded by now
        from reverie.cluster.placement import learner_gpus, world_learner_threads
        from reverie.cluster.pool import Pool
        from reverie.cluster.world_roles import LearnerRole

        settings, status = self._settings, self._status
        self._state = state = WorldState.of(self._latest) if self._latest else self._first_state()
        self._on_wait("starting the learner and the workers")
        self._crew = crew = Crew(self._on_wait)
        try:
            self._learner = crew.create_learner(LearnerRole, learner_gpus(settings.learner.device, crew.free("GPU")))
            self._pool = Pool(crew, settings, self._on_pool_wait)
            threads = world_learner_threads(settings, machine.cores())
            device = self._ask("start", settings, threads, state.learner)
            self._progress.say(f"Workers: {len(self._pool.workers)}. Learner: {device}, threads: {threads}.")
            placement = {"workers": len(self._pool.workers), "learner_threads": threads}
            self._log("start", learner=device, placement=placement, versions=versions())
            self._trained, status.reason = True, ""
            self._search: Any = None
            self._validated = self._episode_seconds = self._piece_seconds = 0.0
            if state.weights:
                self._pool.set_model(state.weights)
            self._checkpoint()
            with suppress(_HaltError):
                self._run_stages()
            self._checkpoint()
        finally:
            crew.dismiss()

    def _first_state(self) -> WorldState:
        state = world_state.first_state(self._settings)
        if self._settings.start.run:
            world_state.copy_rollouts(state, Run(self._settings.start.run), self._run)
            self._status.real_episodes = state.episodes_behind_shards
        return state

    def _ask(self, method: str, *arguments: Any) -> Any:
        return self._crew.ask(self._learner, "call", method, *arguments)

    def _on_pool_wait(self, reason: str) -> None:
        self._on_wait(reason)
        if self._stop.signal_name or (self._state.weights and self._seconds() >= self._budget_seconds):
            raise _HaltError

    def _checkpoint(self) -> None:
        self._state.learner = self._ask("get_state")
        checkpoints.save(self._run.latest_path, vars(self._state) | {"settings": self._settings.fixed})
        self._checkpointed = self._seconds()

    def _rng(self, purpose: seeds.Purpose, *place: int) -> np.random.Generator:
        return seeds.generator(self._settings.seed, purpose, self._state.round, *place)

    # The order of stages, and how much each gets.

    def _run_stages(self) -> None:
        state, status = self._state, self._status
        pieces = {"collect": self._collect, "encode": self._encode, "evolve": self._evolve}
        while not self._stop.signal_name:
            self._show_stage()
            if self._is_over():
                if state.stage == "evolve":
                    self._validate()
                return
            seconds, steps = self._seconds(), status.steps
            if self._used() < 1:
                pieces.get(state.stage, self._train)()
                self._piece_seconds = self._seconds() - seconds
                state.stage_seconds += self._piece_seconds
                state.stage_steps += status.steps - steps
            else:
                self._end_stage()
            if not state.done or self._seconds() - self._checkpointed >= self._settings.checkpoint_seconds:
                self._checkpoint()

    def _is_over(self) -> bool:
        """No limit ends a run before it has a controller."""
        if not self._state.weights:
            return False
        validation_seconds = 1.3 * self._episode_seconds * self._settings.validation.games
        closing = self._piece_seconds + min(validation_seconds, self._budget_seconds / 10) + CLOSING_MARGIN_SECONDS
        out_of_time = self._seconds() + closing >= self._budget_seconds
        return out_of_time or bool(reached_limit(self._settings, self._status, self._best))

    def _budget(self) -> tuple[float, float, str]:
        """The stage's count, its share of the limits over all rounds, and what it counts."""
        settings, state = self._settings, self._state
        if state.stage == "collect":
            return (
                1 + math.ceil(settings.collect.rollouts / settings.collect.shard_rollouts),
                settings.collect.share,
                "shards",
            )
        if state.stage == "encode":
            return 1 + len(state.shards), math.inf, "shards"
        if state.stage != "evolve":
            group = getattr(settings, state.stage)
            return group.updates, group.share, "updates"
        if state.round + 1 == settings.rounds:
            return math.inf, math.inf, "generations"
        early_share = settings.evolution.share * settings.rounds / (settings.rounds - 1)
        return settings.evolution.early_generations, early_share, "generations"

    def _used(self) -> float:
        """How much of its count or of its share the stage has used, whichever is more."""
        settings, state = self._settings, self._state
        count, share, _ = self._budget()
        if not count:
            return 1
        spent = max(state.stage_seconds / self._budget_seconds, state.stage_steps / (settings.limits.steps or math.inf))
        has_begun = state.done > (state.stage == "collect")  # the first shard is the held-out one
        return max(state.done / count, has_begun * spent * settings.rounds / max(share, 1e-9))

    def _show_stage(self) -> None:
        state, (count, _, unit) = self._state, self._budget()
        done = f"{state.done:,} of {count:,}" if count < math.inf else f"{state.done:,}"
        self._status.stage = f"round {state.round + 1} of {self._settings.rounds}, {state.stage}, {done} {unit}"
        self._status.generations = state.done if count == math.inf else 0
        self._publish()

    def _end_stage(self) -> None:
        state = self._state
        if state.stage == "collect":
            state.episodes_behind_shards = self._status.real_episodes
        elif state.stage == "evolve":
            self._validate()
        elif state.stage != "encode":
            figures = self._check()
            listed = ", ".join(f"{name.replace('_', ' ')} {value:,.3g}" for name, value in figures.items())
            self._progress.say(f"{state.stage.capitalize()}, on held-out episodes: {listed}")
        self._log("stage", round=state.round, stage=state.stage, done=state.done, stage_seconds=state.stage_seconds)
        later = world_state.stages(self._settings, state.round)
        later = later[later.index(state.stage) + 1 :]
        state.round, state.stage = (state.round, later[0]) if later else (state.round + 1, "collect")
        state.done = state.stage_seconds = state.stage_steps = 0
        state.search = self._search = None

    # One piece of each stage.

    def _collect(self) -> None:
        state, collect = self._state, self._settings.collect
        numbers = range(state.done, min(state.done + len(self._pool.workers), int(self._budget()[0])))
        counts = [
            min(collect.shard_rollouts, collect.rollouts - max(0, i - 1) * collect.shard_rollouts) for i in numbers
        ]
        orders = [(count, self._rng(seeds.Purpose.ROLLOUTS, i)) for i, count in zip(numbers, counts, strict=True)]
        self._status.real_episodes += sum(counts)
        made = self._pool.collect(state.weights["controller"] if state.weights else None, orders)
        for number, (shard, scores) in zip(numbers, made, strict=True):
            name = f"round-{state.round + 1}-{number:05}"
            checkpoints.save(self._run.rollouts_path(name), shard)
            if number:
                state.shards.append(name)
                state.newest_shards.append(name)
            else:
                state.held_out, state.newest_shards = name, []
            state.done += 1
            self._status.steps += scores.steps
            self._log(
                "collect", round=state.round, mean=scores.mean, scores=scores.scores, pictures=len(shard["action"])
            )

    def _load(self, shard: str) -> Shard:
        path = self._run.rollouts_path if self._state.stage in ("vision", "encode") else self._run.latents_path
        return checkpoints.load(path(shard))

    def _check(self) -> dict[str, float]:
        return self._ask("check", self._state.stage, self._load(self._state.held_out))

    def _train(self) -> None:
        state, (count, share, _) = self._state, self._budget()
        rng = self._rng(seeds.Purpose.TRAINING, world_state.STAGES.index(state.stage), state.done)
        shards = [self._load(name) for name in rng.permutation(state.shards)[: SPELL_SHARDS[state.stage]]]
        if (state.round, state.stage, state.done) == (0, "vision", 0):
            self._ask("centre_on", shards)
        seconds = min(SPELL_SECONDS, max(share, 1e-9) * self._budget_seconds / self._settings.rounds / 5)
        updates, loss = self._ask("train", state.stage, shards, count - state.done, seconds, self._used(), rng)
        held_out = {f"held_out_{name}": value for name, value in self._check().items()}
        state.done += updates
        self._status.updates += updates
        self._log(state.stage, round=state.round, updates=state.done, loss=loss, **held_out)

    def _encode(self) -> None:
        state = self._state
        name = [state.held_out, *state.shards][state.done]
        checkpoints.save(self._run.latents_path(name), self._ask("encode", self._load(name)))
        state.done += 1

    def _begin_search(self) -> None:
        from reverie.evolution.search import Search

        state = self._state
        if state.search is None or state.weights is None:
            latents = [self._load(name) for name in state.newest_shards[:BASIS_SHARDS]]
            old = state.weights["controller"] if state.weights else None
            state.weights = self._ask("policy", latents, old, self._rng(seeds.Purpose.GENERATION))
            self._pool.set_model(state.weights)
        self._search = Search(self._settings.evolution, state.weights["controller"])
        if state.search:
            self._search.set_state(state.search)
        state.search = self._search.get_state()

    def _fitness(self, parameters: np.ndarray, tracks: np.ndarray) -> np.ndarray:
        began = self._seconds()
        self._status.real_episodes += len(tracks)
        scores = self._pool.score(parameters, tracks, self._settings.evolution.stall_steps)
        self._status.steps += scores.steps
        step_seconds = (self._seconds() - began) / scores.steps
        self._episode_seconds = step_seconds * self._settings.environment.max_steps
        return np.array(scores.scores)

    def _evolve(self) -> None:
        state = self._state
        if self._search is None:
            self._begin_search()
        assert state.weights
        figures = self._search.generation(self._fitness, self._rng(seeds.Purpose.GENERATION, state.done))
        state.search, state.done = self._search.get_state(), state.done + 1
        state.weights = state.weights | {"controller": self._search.average.copy()}
        self._status.recent_score = figures["mean"]
        self._log("generation", round=state.round, generation=state.done, **figures)
        if state.done % self._settings.validation.period_generations == 0:
            self._validate()

    def _validate(self) -> None:
        state, games = self._state, self._settings.validation.games
        if not state.weights or not games or self._validated == self._status.steps:
            return
        tracks = seeds.validation_seeds(self._rng(seeds.Purpose.VALIDATION, state.done), games)
        self._status.real_episodes += games
        scores = self._pool.score(np.tile(state.weights["controller"], (games, 1)), tracks, None)
        self._validated, policy = self._status.steps, self._stamp() | {"weights": state.weights}
        self._record_validation(policy, scores)
        checkpoints.add_to_history(self._run.history_path, self._status.steps, policy)
