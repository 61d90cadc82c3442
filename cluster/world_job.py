"""The driver of a World Models run: rounds of collect, V, encode, M and evolve, each a piece at a time."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from reverie.cluster.job import Job, reached_limit
from reverie.cluster.placement import LONG_JOB, learner_gpus, world_learner_threads
from reverie.experiment import checkpoints, machine, seeds, world_schedule, world_state
from reverie.experiment.errors import RoleLostError
from reverie.experiment.rollouts import Shard
from reverie.experiment.run_folder import Run
from reverie.experiment.scores import Aim, Scores
from reverie.experiment.versions import versions
from reverie.experiment.world_schedule import STAGES, Budget
from reverie.experiment.world_settings import WorldSettings
from reverie.experiment.world_state import WorldState

SPELL_SECONDS, DETERMINISTIC_SPELL_UPDATES = 5, 200
SPELL_UPDATES = 500  # the most: in SPELL_SECONDS, a GPU would learn a spell's few shards by heart
SPELL_SHARDS = {"vision": 6, "memory": 16}  # that the learner holds at once
BASIS_ROLLOUTS, START_ROLLOUTS = 128, 256
DREAM_TRACKS = 8  # for the dream score beside a validation
CLOSING_MARGIN_SECONDS = 3


class _HaltError(Exception):
    """Ends a wait for the pool. The state is that after the last whole piece."""


class WorldJob(Job[WorldSettings]):
    def _work(self) -> None:
        from reverie.cluster.crew import Crew  # imports Ray, which `connect` has loaded by now

        self._state = WorldState.of(self._latest) if self._latest else self._first_state()
        self._episode_seconds = self._piece_seconds = 0.0
        while True:
            self._crew = Crew(self._on_learner_wait, self._settings.hung_seconds)
            try:
                self._start_roles()
                self._checkpoint()
                with suppress(_HaltError):
                    self._run_stages()
                return self._checkpoint()
            except RoleLostError as loss:  # the learner: the pool replaces its own workers
                self._record_loss(loss)
                if self._trained:
                    self._go_back_to_the_learners_checkpoint()
            finally:
                self._crew.disband()

    def _start_roles(self) -> None:
        from reverie.cluster.pool import Pool
        from reverie.cluster.world_roles import LearnerRole

        settings, crew = self._settings, self._crew
        self._on_wait("starting the learner and the workers")
        gpus = self._gpus = self._best_gpus()
        dream_gpus = gpus * settings.in_dreams / 2  # the two take turns on one GPU
        self._learner = crew.create_learner(LearnerRole, gpus - dream_gpus)
        self._pool = Pool(crew, settings, self._on_pool_wait, self._record_loss, dream_gpus)
        threads = world_learner_threads(settings, machine.cores())
        device = crew.ask(self._learner, "start", settings, threads, self._state.learner, patience=LONG_JOB)
        self._progress.say(f"Workers: {len(self._pool.workers)}. Learner: {device}, threads: {threads}.")
        placement = {"workers": len(self._pool.workers), "learner_threads": threads}
        self._log("start", learner=device, placement=placement, versions=versions())
        self._status.reason = ""
        self._search: Any = None
        if self._state.weights:
            self._share_model()

    def _best_gpus(self) -> int:
        return learner_gpus(self._settings.learner.device, self._crew.room("GPU"))

    def _on_learner_wait(self, reason: str, has_no_node: bool = False) -> None:
        self._on_wait(reason, has_no_node)
        if has_no_node and self._best_gpus() < self._gpus:  # Ray takes a while to notice that a node is gone
            raise RoleLostError("learner", "lost the node with its GPU")

    def _go_back_to_the_learners_checkpoint(self) -> None:
        """Only V's and M's training is lost with the learner. The other stages keep their place."""
        saved = WorldState.of(checkpoints.load(self._run.latest_path))
        if {saved.stage, self._state.stage} & SPELL_SHARDS.keys():
            self._state = saved

    def _progress_mark(self) -> tuple:
        return self._state.round, STAGES.index(self._state.stage), self._state.done

    def _first_state(self) -> WorldState:
        state = world_state.first_state(self._settings)
        if self._settings.start.run:
            world_state.copy_rollouts(state, Run(self._settings.start.run), self._run)
            self._status.real_episodes = state.episodes_behind_shards
        return state

    def _ask(self, method: str, *arguments: Any) -> Any:
        return self._crew.ask(self._learner, "call", method, *arguments, patience=LONG_JOB)

    def _on_pool_wait(self, reason: str, has_no_node: bool = False) -> None:
        self._on_wait(reason, has_no_node)
        self._status.reason = reason
        if self._stop.signal_name or (self._state.weights and self._seconds() >= self._budget_seconds):
            raise _HaltError

    def _checkpoint(self) -> None:
        self._state.learner = self._ask("get_state")
        checkpoints.replace(self._run.latest_path, vars(self._state) | {"settings": self._settings.fixed})
        self._checkpointed, self._trained = self._seconds(), True

    def _rng(self, purpose: seeds.Purpose, *place: int) -> np.random.Generator:
        return seeds.generator(self._settings.seed, purpose, self._state.round, *place)

    # The order of stages, and how much each gets.

    def _run_stages(self) -> None:
        state, status = self._state, self._status
        pieces = {"collect": self._collect, "vision": self._train, "encode": self._encode, "memory": self._train}
        while not self._stop.signal_name:
            self._show_stage()
            if self._is_over():
                if state.stage == "evolve":
                    self._validate()
                return
            if self._used() >= 1:
                self._end_stage()
                self._checkpoint()
                continue
            seconds, steps = self._seconds(), status.steps
            pieces.get(state.stage, self._evolve)()
            self._piece_seconds = self._seconds() - seconds
            state.stage_seconds += self._piece_seconds
            state.stage_steps += status.steps - steps
            if self._seconds() - self._checkpointed >= self._settings.checkpoint_seconds:
                self._checkpoint()

    def _is_over(self) -> bool:
        """No limit ends a run before it has a controller."""
        if not self._state.weights:
            return False
        validation_seconds = 1.3 * self._episode_seconds * self._settings.validation.games
        closing = self._piece_seconds + min(validation_seconds, self._budget_seconds / 10) + CLOSING_MARGIN_SECONDS
        out_of_time = self._seconds() + closing >= self._budget_seconds
        return out_of_time or bool(reached_limit(self._settings, self._status, self._best))

    def _unencoded(self) -> list[str]:
        return [name for name in (self._state.held_out, *self._state.shards) if name not in self._state.encoded]

    def _budget(self) -> Budget:
        state = self._state
        return world_schedule.budget(self._settings, state.round, state.stage, state.done + len(self._unencoded()))

    def _used(self) -> float:
        """How much of its count or of its share the stage has used, whichever is more."""
        state, (count, _, share) = self._state, self._budget()
        if not count:
            return count is not None
        most_steps = self._settings.limits.steps or math.inf
        spent = max(state.stage_seconds / self._budget_seconds, state.stage_steps / most_steps)
        has_begun = state.done > (state.stage == "collect")  # the first shard is the held-out one
        return max(state.done / count, has_begun * spent / max(share, 1e-9))

    def _show_stage(self) -> None:
        state, status, (count, unit, _) = self._state, self._status, self._budget()
        done = f"{state.done:,}" if count is None else f"{state.done:,} of {count:,}"
        status.stage = f"round {state.round + 1} of {self._settings.rounds}, {state.stage}, {done} {unit}"
        is_last = (state.round + 1, state.stage) == (self._settings.rounds, "evolve")
        status.generations, status.rounds = is_last * state.done, state.round + (is_last and self._used() >= 1)
        self._publish()

    def _end_stage(self) -> None:
        state = self._state
        if state.stage == "collect":
            state.episodes_behind_shards = self._status.real_episodes
        elif state.stage == "evolve":
            self._validate()
        elif state.stage in SPELL_SHARDS and state.held_out_figures:
            listed = ", ".join(f"{name.replace('_', ' ')} {x:,.3g}" for name, x in state.held_out_figures.items())
            self._progress.say(f"{state.stage.capitalize()}, on held-out episodes: {listed}")
        self._log("stage", round=state.round, stage=state.stage, done=state.done, stage_seconds=state.stage_seconds)
        wanted = world_schedule.stages(self._settings, state.round)
        later = [stage for stage in STAGES[STAGES.index(state.stage) + 1 :] if stage in wanted]
        state.round, state.stage = (state.round, later[0]) if later else (state.round + 1, "collect")
        state.done = state.stage_seconds = state.stage_steps = 0
        state.search = self._search = None
        state.held_out_figures = {}

    # One piece of each stage.

    def _collect(self) -> None:
        state, collect = self._state, self._settings.collect
        numbers = range(self._budget().most or 0)[state.done : state.done + len(self._pool.workers)]
        orders, controller = [], state.weights["controller"] if state.weights else None
        for number in numbers:
            driver = state.explorer if self._explores(number) else controller
            count = min(collect.shard_rollouts, collect.rollouts - max(0, number - 1) * collect.shard_rollouts)
            orders.append((driver, count, self._rng(seeds.Purpose.ROLLOUTS, number)))
            self._status.real_episodes += count
        for number, (shard, scores) in zip(numbers, self._pool.collect(orders), strict=True):
            name, explored = f"round-{state.round + 1}-{number:05}", self._explores(number)
            checkpoints.save(self._run.rollouts_path(name), shard)
            if number:
                state.shards.append(name)
                state.newest_shards += [] if explored else [name]
            else:
                state.held_out, state.newest_shards = name, []
            state.done += 1
            self._status.steps += scores.steps
            self._status.recent_score = scores.mean
            figures = {"mean": scores.mean, "scores": scores.scores, "pictures": len(shard["action"])}
            self._log("collect", round=state.round, explorer=explored, **figures)

    def _explores(self, shard_number: int) -> bool:
        return self._state.explorer is not None and shard_number > 0 and shard_number % 2 == 0

    def _load(self, shard: str) -> Shard:
        path = self._run.rollouts_path if self._state.stage in ("vision", "encode") else self._run.latents_path
        return checkpoints.load(path(shard))

    def _train(self) -> None:
        state, (count, _, share) = self._state, self._budget()
        rng = self._rng(seeds.Purpose.TRAINING, STAGES.index(state.stage), state.done)
        shards = [self._load(name) for name in rng.permutation(state.shards)[: SPELL_SHARDS[state.stage]]]
        if (state.round, state.stage, state.done) == (0, "vision", 0):
            self._ask("centre_on", shards)
        if state.stage == "vision":
            state.encoded = []
        seconds = min(SPELL_SECONDS, max(share, 1e-9) * self._budget_seconds / 5)
        left = min((count or 0) - state.done, SPELL_UPDATES)
        if self._settings.deterministic:
            seconds, left = math.inf, min(left, DETERMINISTIC_SPELL_UPDATES)
        updates, loss = self._ask("train", state.stage, shards, left, seconds, self._used(), rng)
        state.held_out_figures = self._ask("check", state.stage, self._load(state.held_out))
        state.done += updates
        self._status.updates += updates
        held_out = {f"held_out_{name}": value for name, value in state.held_out_figures.items()}
        self._log(state.stage, round=state.round, updates=state.done, loss=loss, **held_out)

    def _encode(self) -> None:
        name = self._unencoded()[0]
        checkpoints.save(self._run.latents_path(name), self._ask("encode", self._load(name)))
        self._state.encoded.append(name)
        self._state.done += 1

    def _newest_latents(self) -> list[Shard]:
        count = math.ceil(BASIS_ROLLOUTS / self._settings.collect.shard_rollouts)
        return [self._load(name) for name in self._state.newest_shards[:count]]

    def _share_model(self) -> None:
        """Dreams need their starts, which are made again from the latents and not kept."""
        state, starts = self._state, {}
        assert state.weights
        if self._settings.in_dreams and state.stage in ("evolve", "explore"):
            recent = state.shards[-math.ceil(START_ROLLOUTS / self._settings.collect.shard_rollouts) :]
            starts["starts"] = self._ask("starts", list(map(self._load, recent)), self._rng(seeds.Purpose.DREAM))
        self._pool.set_model(state.weights | starts)

    def _begin_search(self) -> None:
        from reverie.evolution.search import Search

        state = self._state
        if state.weights is None or (state.search is None and state.stage == "evolve"):
            old = state.weights["controller"] if state.weights else None
            state.weights = self._ask("policy", self._newest_latents(), old, self._rng(seeds.Purpose.GENERATION))
            state.explorer = None
            self._share_model()
        self._search = Search(self._settings.evolution, state.weights["controller"])
        if state.search:
            self._search.set_state(state.search)
        state.search = self._search.get_state()

    def _drive(self, parameters: np.ndarray, tracks: np.ndarray, stall_steps: int | None) -> Scores:
        began = self._seconds()
        self._status.real_episodes += len(tracks)
        scores = self._pool.score(parameters, tracks, stall_steps)
        self._episode_seconds = (self._seconds() - began) / scores.steps * self._settings.environment.max_steps
        return scores

    def _fitness(self, parameters: np.ndarray, tracks: np.ndarray) -> np.ndarray:
        if self._settings.in_dreams:
            dream = self._settings.dream
            wish = {"curiosity": dream.curiosity} if self._state.stage == "explore" else {"enough": dream.enough}
            aim = Aim(dream.end_penalty, **wish)
            return np.array(self._pool.dream(parameters, tracks, aim).scores)
        scores = self._drive(parameters, tracks, self._settings.evolution.stall_steps)
        self._status.steps += scores.steps
        return np.array(scores.scores)

    def _evolve(self) -> None:
        state, status, period = self._state, self._status, self._settings.validation.period_generations
        if self._search is None:
            self._begin_search()
        assert state.weights
        purpose = seeds.Purpose.EXPLORER if state.stage == "explore" else seeds.Purpose.GENERATION
        figures = self._search.generation(self._fitness, self._rng(purpose, state.done))
        state.search, state.done = self._search.get_state(), state.done + 1
        if state.stage == "explore":
            state.explorer = self._search.average.copy()
            self._log("explorer", round=state.round, generation=state.done, **figures)
            return
        state.weights, state.is_validated = state.weights | {"controller": self._search.average.copy()}, False
        if not self._settings.in_dreams:
            status.recent_score = figures["mean"]
        self._gauge("fitness", figures["mean"])
        self._log("generation", round=state.round, generation=state.done, **figures)
        if period and state.done % period == 0:
            self._validate()

    def _validate(self) -> None:
        state, games = self._state, self._settings.validation.games
        if not state.weights or state.is_validated:
            return
        policy, rng = self._stamp() | {"weights": state.weights}, self._rng(seeds.Purpose.VALIDATION, state.done)
        parameters, status = np.tile(state.weights["controller"], (max(games, DREAM_TRACKS), 1)), self._status
        tracks = seeds.validation_seeds(rng, len(parameters))
        if self._settings.in_dreams:
            status.dream_score = self._pool.dream(parameters[:DREAM_TRACKS], tracks[:DREAM_TRACKS], Aim()).mean
        if games:
            scores = self._drive(parameters[:games], tracks[:games], None)
            status.recent_score = scores.mean if self._settings.in_dreams else status.recent_score
            self._record_validation(policy, scores, status.dream_score)
        checkpoints.add_to_history(self._run.history_path, self._status.steps, policy)
        state.is_validated = True
