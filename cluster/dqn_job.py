"""The driver of a DQN run: it watches the limits, and takes checkpoints and validations as the roles work."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from reverie.cluster.job import Job
from reverie.cluster.placement import LONG_JOB
from reverie.cluster.validation import ValidationSchedule
from reverie.experiment import checkpoints, seeds
from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.errors import RoleLostError, RunFailedError
from reverie.experiment.versions import versions
from reverie.replay_server import lodging

TICK_SECONDS = 1
METRICS_SECONDS = 10
SLOW_SECONDS_PER_FRAME = 0.002  # ten times the usual


class _Validating(NamedTuple):
    policy: dict[str, Any]  # as it is saved if it turns out the best
    scores: Any  # a Ray object reference
    deadline_seconds: float


class DQNJob(Job[DQNSettings]):
    _still_ticks: int  # in a row, with neither a step nor an update
    _last_mark: tuple

    def _work(self) -> None:
        replay = self._settings.replay
        try:
            self._supervise(lodging.move_out(self._run, replay))
        except BaseException:
            with suppress(RunFailedError, OSError):  # the first cause is the one to tell; `resume` tries again
                lodging.move_home(self._run, replay)
            raise
        lodging.move_home(self._run, replay)

    def _supervise(self, journals: Sequence[Path | lodging.Stream]) -> None:
        from reverie.cluster.team import Team  # imports Ray, which `connect` has loaded by now

        self._schedule = ValidationSchedule(self._settings, self._status.steps)
        self._validating: _Validating | None = None
        self._validated_updates = -1
        self._team = team = Team(self._settings, journals, self._on_wait)
        self._announced: tuple = ()
        self._spent: defaultdict[str, float] = defaultdict(float)  # seconds of each kind, since the last figures
        try:
            while True:
                try:
                    self._form()
                    if self._train():
                        return
                except RoleLostError as loss:
                    self._record_loss(loss)
        finally:
            team.disband()

    def _progress_mark(self) -> tuple:
        return self._status.steps, self._status.updates

    def _form(self) -> None:
        team, path, opened = self._team, self._run.latest_path, self._latest
        self._latest = None  # the file is newer by the next time
        self._on_wait("starting the learner, the actors and the shards")
        team.form(lambda: opened or (checkpoints.load(path) if path.exists() else None))
        self._refresh()
        if self._announced != (team.placement, team.device):
            self._announced, placement = (team.placement, team.device), team.placement
            self._progress.say(
                f"Actors: {placement.actors}. Shards: {len(team.shards)}. "
                f"Learner: {team.device}, threads: {placement.learner_threads}." + f" {team.message}".rstrip()
            )
            self._log(
                "start", learner=team.device, placement=vars(placement), message=team.message, versions=versions()
            )
        self._log_figures(first=True)
        if not self._trained:
            self._checkpoint()
        self._trained = True

    def _check_for_hangs(self) -> None:
        """A role that is frozen whole gives no answer. These are the ones that answer, or that nobody asks."""
        team, most = self._team, self._settings.hung_seconds
        self._still_ticks = (self._still_ticks + 1) * (self._progress_mark() == self._last_mark)
        self._last_mark = self._progress_mark()
        for actor, seconds in self._report.turn_seconds.items():
            if seconds > most:
                raise RoleLostError(team.name(team.actors[actor]), f"took more than {most:g} s over one chunk")
        if self._still_ticks * TICK_SECONDS > most:
            role = "learner" if self._report.waiting.kind in ("actors_wait", "both_work") else "actors"
            raise RoleLostError(role, f"did nothing for {most:g} s")

    def _train(self) -> bool:
        """Returns False if it paused to make use of a larger cluster."""
        team, status = self._team, self._status
        self._still_ticks, self._last_mark = 0, self._progress_mark()
        ticked = status.seconds
        team.begin()
        while team.still_training(TICK_SECONDS) and not self._stop.signal_name:
            self._refresh()
            self._check_for_hangs()
            self._spent[self._report.waiting.kind] += status.seconds - ticked
            ticked = status.seconds
            self._collect_validation(0)
            closing_time = self._budget_seconds - self._schedule.reserve_seconds(self._budget_seconds)
            if self._score_is_met() or status.seconds >= closing_time:
                break
            if status.seconds - self._logged[0] >= METRICS_SECONDS:
                self._log_figures()
                if team.could_grow():
                    return False
            if status.seconds - self._checkpointed >= self._settings.checkpoint_seconds:
                self._checkpoint()
            if self._schedule.is_due(status.steps):
                self._begin_validation()
        team.stop()
        self._refresh()
        self._checkpoint()
        self._log_figures()
        self._closing_validation()
        return True

    def _refresh(self) -> None:
        status = self._status
        self._report = report = self._team.ask(self._team.learner, "report")
        shards = self._team.ask_shards("status")
        status.steps, status.updates, status.reason = report.steps, report.updates, report.waiting.reason
        status.real_episodes += report.games_begun
        status.replay = {"size": sum(shard.size for shard in shards), "bytes": sum(shard.bytes for shard in shards)}
        self._gauge("staleness_updates", report.staleness_updates)
        self._gauge("samples_per_insert", self._samples_per_insert())
        for i, shard in enumerate(shards):
            self._gauge("replay_size", shard.size, shard=str(i))
        for steps, score, length in report.games:
            self._schedule.add_training_game(score, length)
            self._metrics.write("game", steps, self._seconds(), score=score, game_steps=length)
            status.recent_score = self._schedule.recent_score()
        self._publish()

    def _samples_per_insert(self) -> float | None:
        learning_steps = self._status.steps - self._settings.replay.warmup
        return self._status.updates * self._settings.learner.batch_size / learning_steps if learning_steps > 0 else None

    def _log_figures(self, first: bool = False) -> None:
        status, report = self._status, self._report
        now = status.seconds, status.steps, status.updates
        if first:
            self._logged = now
        seconds, steps, updates = (new - old for new, old in zip(now, self._logged, strict=True))
        self._logged = now
        mean_max_q = self._team.ask(self._team.learner, "mean_max_q")
        self._metrics.write(
            "train",
            status.steps,
            status.seconds,
            updates=status.updates,
            steps_per_second=steps / seconds if seconds else None,
            updates_per_second=updates / seconds if seconds else None,
            samples_per_insert=self._samples_per_insert(),
            staleness_updates=report.staleness_updates,
            epsilon=report.epsilon,
            loss=report.loss,
            mean_max_q=mean_max_q if math.isfinite(mean_max_q) else None,
            recent_score=status.recent_score,
            **{f"replay_{name}": value for name, value in (status.replay or {}).items()},
            **{f"seconds_{kind}": round(spent, 2) for kind, spent in self._spent.items()},
        )
        self._spent.clear()

    def _policy(self, learner_state: dict[str, Any]) -> dict[str, Any]:
        weights = learner_state[self._settings.learner.policy]
        return self._stamp() | {"updates": learner_state["updates"], "weights": weights}

    def _checkpoint(self) -> None:
        # The learner first: then the journals hold every step that its updates were earned by.
        learner = self._team.ask(self._team.learner, "get_state")
        shards = {str(i): state for i, state in enumerate(self._team.ask_shards("get_state"))}
        checkpoints.replace(self._run.latest_path, self._stamp() | {"learner": learner, "shards": shards})
        checkpoints.add_to_history(self._run.history_path, self._status.steps, self._policy(learner))
        self._checkpointed = self._seconds()

    def _begin_validation(self) -> None:
        team, settings = self._team, self._settings
        if self._validating or not team.evaluator or self._status.updates == self._validated_updates:
            return
        policy = self._policy(team.ask(team.learner, "get_state"))
        rng = seeds.generator(settings.seed, seeds.Purpose.VALIDATION, policy["steps"], policy["updates"])
        game_seeds = seeds.validation_seeds(rng, settings.validation.games)
        self._status.real_episodes += len(game_seeds)
        self._validated_updates = policy["updates"]
        most_frames = len(game_seeds) * settings.environment.max_frames
        deadline = self._seconds() + LONG_JOB * settings.hung_seconds + most_frames * SLOW_SECONDS_PER_FRAME
        playing = team.evaluator.play.remote(settings, policy["weights"], game_seeds)
        self._validating = _Validating(policy, playing, deadline)

    def _collect_validation(self, wait_seconds: float) -> None:
        team, validating = self._team, self._validating
        if not validating:
            return
        if not team.is_ready(validating.scores, wait_seconds) and self._seconds() < validating.deadline_seconds:
            return
        self._validating, policy = None, validating.policy
        try:
            scores = team.result(team.evaluator, validating.scores, patience=0)
        except RoleLostError:
            team.dismiss(team.evaluator)
            self._validated_updates = -1
            raise
        self._schedule.add_validation(policy["steps"], scores)
        self._record_validation(policy, scores)

    def _closing_validation(self) -> None:
        """Gives the last weights their chance to be the best, unless the run must end first."""
        self._status.reason = "validating the last weights"
        while not (self._stop.signal_name or self._score_is_met() or self._seconds() >= self._budget_seconds):
            self._begin_validation()
            if not self._validating:
                break
            self._collect_validation(TICK_SECONDS)
            self._publish()
