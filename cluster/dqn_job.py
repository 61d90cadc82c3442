"""The driver of a DQN run: it watches the limits, and takes checkpoints and validations as the roles work."""

import math
from typing import Any, NamedTuple

from reverie.cluster.job import Job
from reverie.cluster.validation import ValidationSchedule
from reverie.experiment import checkpoints, seeds
from reverie.experiment.dqn_settings import DQNSettings
from reverie.experiment.versions import versions

TICK_SECONDS = 1
METRICS_SECONDS = 10


class _Validating(NamedTuple):
    policy: dict[str, Any]  # as it is saved if it turns out the best
    scores: Any  # a Ray object reference


class DQNJob(Job[DQNSettings]):
    def _work(self) -> None:
        from reverie.cluster.team import Team  # imports Ray, which `connect` has loaded by now

        self._schedule = ValidationSchedule(self._settings, self._status.steps)
        self._validating: _Validating | None = None
        self._validated_updates = -1
        self._on_wait("starting the learner, the actors and the shards")
        self._team = team = Team(self._settings, self._on_wait)
        try:
            shards = len(team.shards)
            device, message = team.start([self._run.journal_path(i) for i in range(shards)], self._latest)
            self._latest = None
            actors, threads = team.placement.actors, team.placement.learner_threads
            self._progress.say(f"Actors: {actors}. Shards: {shards}. Learner: {device}, threads: {threads}.")
            if message:
                self._progress.say(message)
            self._refresh()
            self._log("start", learner=device, placement=vars(team.placement), message=message, versions=versions())
            self._log_figures(first=True)
            self._checkpoint()
            self._train()
        finally:
            team.dismiss()

    def _train(self) -> None:
        team, status = self._team, self._status
        self._trained = True
        team.begin()
        checkpointed = self._seconds()
        while team.still_training(TICK_SECONDS) and not self._stop.signal_name:
            self._refresh()
            self._collect_validation(0)
            closing_time = self._budget_seconds - self._schedule.reserve_seconds(self._budget_seconds)
            if self._score_is_met() or status.seconds >= closing_time:
                break
            if status.seconds - self._logged[0] >= METRICS_SECONDS:
                self._log_figures()
            if status.seconds - checkpointed >= self._settings.checkpoint_seconds:
                self._checkpoint()
                checkpointed = self._seconds()
            if self._schedule.is_due(status.steps):
                self._begin_validation()
        team.stop()
        self._refresh()
        self._checkpoint()
        self._log_figures()
        self._closing_validation()

    def _refresh(self) -> None:
        status = self._status
        self._report = report = self._team.ask(self._team.learner, "report")
        shards = self._team.ask_shards("status")
        status.steps, status.updates, status.reason = report.steps, report.updates, report.waiting
        status.real_episodes += report.games_begun
        status.replay = {"size": sum(shard.size for shard in shards), "bytes": sum(shard.bytes for shard in shards)}
        for steps, score, length in report.games:
            self._schedule.add_training_game(score, length)
            self._metrics.write("game", steps, self._seconds(), score=score, game_steps=length)
            status.recent_score = self._schedule.recent_score()
        self._publish()

    def _log_figures(self, first: bool = False) -> None:
        status, report = self._status, self._report
        now = status.seconds, status.steps, status.updates
        if first:
            self._logged = now
        seconds, steps, updates = (new - old for new, old in zip(now, self._logged, strict=True))
        self._logged = now
        learning_steps = status.steps - self._settings.replay.warmup
        samples = status.updates * self._settings.learner.batch_size
        mean_max_q = self._team.ask(self._team.learner, "mean_max_q")
        self._metrics.write(
            "train",
            status.steps,
            status.seconds,
            updates=status.updates,
            steps_per_second=steps / seconds if seconds else None,
            updates_per_second=updates / seconds if seconds else None,
            samples_per_insert=samples / learning_steps if learning_steps > 0 else None,
            staleness_updates=report.staleness_updates,
            epsilon=report.epsilon,
            loss=report.loss,
            mean_max_q=mean_max_q if math.isfinite(mean_max_q) else None,
            recent_score=status.recent_score,
            **{f"replay_{name}": value for name, value in (status.replay or {}).items()},
        )

    def _policy(self, learner_state: dict[str, Any]) -> dict[str, Any]:
        weights = learner_state[self._settings.learner.policy]
        return self._stamp() | {"updates": learner_state["updates"], "weights": weights}

    def _checkpoint(self) -> None:
        # The learner first: then the journals hold every step that its updates were earned by.
        learner = self._team.ask(self._team.learner, "get_state")
        shards = {str(i): state for i, state in enumerate(self._team.ask_shards("get_state"))}
        checkpoints.save(self._run.latest_path, self._stamp() | {"learner": learner, "shards": shards})
        checkpoints.add_to_history(self._run.history_path, self._status.steps, self._policy(learner))

    def _begin_validation(self) -> None:
        team, settings = self._team, self._settings
        if self._validating or not team.evaluator or self._status.updates == self._validated_updates:
            return
        policy = self._policy(team.ask(team.learner, "get_state"))
        rng = seeds.generator(settings.seed, seeds.Purpose.VALIDATION, policy["steps"], policy["updates"])
        game_seeds = seeds.validation_seeds(rng, settings.validation.games)
        self._status.real_episodes += len(game_seeds)
        self._validated_updates = policy["updates"]
        self._validating = _Validating(policy, team.evaluator.play.remote(settings, policy["weights"], game_seeds))

    def _collect_validation(self, wait_seconds: float) -> None:
        if not self._validating or not self._team.is_ready(self._validating.scores, wait_seconds):
            return
        policy, scores = self._validating.policy, self._team.result(self._team.evaluator, self._validating.scores)
        self._validating = None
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
