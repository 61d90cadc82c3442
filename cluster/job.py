"""What the driver of any run does: it joins Ray, and alone writes the status, the metrics and the checkpoints."""

import math
import time
from contextlib import closing, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from reverie.cluster import runtime
from reverie.cluster.signals import StopRequest
from reverie.experiment import checkpoints, own_code
from reverie.experiment.errors import RoleLostError, RunFailedError
from reverie.experiment.metrics import MetricsLog
from reverie.experiment.run_folder import Run, Status
from reverie.experiment.scores import Scores
from reverie.experiment.settings import Settings
from reverie.reporting.progress import Progress

if TYPE_CHECKING:
    from reverie.cluster.gauges import Gauges

MOST_DEATHS = 5  # of one role, with no progress between them


def _meets_score(settings: Settings, best: dict[str, Any] | None) -> bool:
    target = settings.limits.until_score
    return target is not None and best is not None and best["lower_bound"] >= target


def reached_limit(settings: Settings, status: Status, best: dict[str, Any] | None) -> str:
    """Which of the limits the run has met, if any."""
    if _meets_score(settings, best):
        return f"validation reached a score of {settings.limits.until_score:g}"
    return settings.limit_met(status)


class Job[S: Settings]:
    """The caller holds the run folder. `latest` and `best` are its checkpoints, where it has them."""

    def __init__(
        self,
        run: Run,
        settings: S,
        status: Status,
        progress: Progress,
        began: float,
        latest: dict[str, Any] | None = None,
        best: dict[str, Any] | None = None,
    ) -> None:
        self._run, self._settings, self._status, self._progress = run, settings, status, progress
        self._latest, self._best = latest, best
        self._clock_origin = began - status.seconds
        self._budget_seconds = (settings.limits.minutes or math.inf) * 60
        self._stop = StopRequest()
        self._trained = False
        self._gauges: Gauges | None = None
        self._deaths: dict[str, tuple[int, tuple]] = {}  # each role's in a row, and how far the run had got

    def _work(self) -> None:
        """Trains until a limit or a signal, and leaves a checkpoint."""
        raise NotImplementedError

    def run(self, address: str | None) -> None:
        """Raises KeyboardInterrupt if a signal ended the run, once its checkpoint is written."""
        status = self._status
        status.state, status.reason = "running", "starting Ray"
        with self._stop, self._progress, closing(MetricsLog(self._run)) as self._metrics:
            try:
                self._publish()
                with runtime.connect(address, own_code.to_ship(self._settings.own_code)) as dashboard:
                    from reverie.cluster.gauges import Gauges  # imports Ray

                    self._gauges = Gauges(self._run.path.name)
                    self._stop.listen()
                    if dashboard:
                        self._progress.say(f"Ray dashboard: {dashboard} (token: ray get-auth-token)")
                    self._work()
                    if self._stop.signal_name:
                        raise KeyboardInterrupt
                status.state, status.reason = "finished", reached_limit(self._settings, status, self._best)
                status.reason = status.reason or f"used its {self._settings.limits.minutes:g} minutes"
            except KeyboardInterrupt:
                status.state, status.reason = "interrupted", f"stopped by {self._stop.signal_name or 'SIGINT'}"
                raise
            except Exception as error:
                status.state, status.reason = "failed", str(error)
                if isinstance(error, OSError):
                    raise RunFailedError(str(error)) from error
                raise
            finally:
                self._gauges = None
                # A full disk must not hide the first cause.
                with suppress(OSError) if status.state == "failed" else nullcontext():
                    self._publish()
                    self._log("end", state=status.state, reason=status.reason)

    def _seconds(self) -> float:
        return time.monotonic() - self._clock_origin

    def _log(self, event: str, **figures: Any) -> None:
        self._metrics.write(event, self._status.steps, self._seconds(), **figures)

    def _publish(self) -> None:
        self._status.seconds = round(self._seconds(), 3)
        self._run.write_status(self._status)
        self._progress.show(self._status)
        if gauges := self._gauges:
            gauges.set("steps", self._status.steps)
            gauges.set("steps_per_second", self._progress.rates[0])
            gauges.set("updates_per_second", self._progress.rates[1])
            gauges.set("score", self._status.recent_score, kind="training")
            gauges.set("score", self._status.best_score, kind="best")
            gauges.set("restarts", self._status.restarts)

    def _gauge(self, name: str, value: float | None, **labels: str) -> None:
        assert self._gauges
        self._gauges.set(name, value, **labels)

    def _on_wait(self, reason: str, has_no_node: bool = False) -> None:
        if self._stop.signal_name and (has_no_node or not self._trained):
            raise KeyboardInterrupt  # there is nothing new to save, or nobody to ask for it
        if has_no_node and self._seconds() >= self._budget_seconds:
            raise RunFailedError(f"the time is up, and {reason}")
        self._status.reason = reason or self._status.reason
        self._publish()

    def _progress_mark(self) -> tuple:
        """Grows as the run gets further."""
        raise NotImplementedError

    def _record_loss(self, loss: RoleLostError) -> None:
        """Raises if the role keeps being lost while the run gets no further."""
        count, furthest = self._deaths.get(loss.role, (0, ()))
        count = 1 if self._progress_mark() > furthest else count + 1
        self._deaths[loss.role] = count, max(furthest, self._progress_mark())
        if count == MOST_DEATHS:
            raise RunFailedError(f"{MOST_DEATHS} times with no progress between them, {loss}") from loss
        self._status.restarts += 1
        self._progress.say(f"Restarting the {loss.role}, which {loss.what}")
        self._log("restart", role=loss.role, cause=str(loss))

    def _stamp(self) -> dict[str, Any]:
        return {"steps": self._status.steps, "settings": self._settings.fixed}

    def _score_is_met(self) -> bool:
        return _meets_score(self._settings, self._best)

    def _record_validation(self, policy: dict[str, Any], scores: Scores, dream_score: float | None = None) -> None:
        """`policy` is a stamp with weights. It becomes the best checkpoint if it scored best."""
        figures: dict[str, Any] = {"mean": scores.mean, "lower_bound": scores.lower_bound, "scores": scores.scores}
        figures |= {} if dream_score is None else {"dream_score": dream_score}
        self._metrics.write("validation", policy["steps"], self._seconds(), protocol=scores.protocol, **figures)
        self._progress.say(
            f"Validation at {policy['steps']:,} steps: {scores.mean:,.1f} ± {scores.mean - scores.lower_bound:,.1f} "
            f"over {len(scores.scores)} games ({scores.protocol})"
            + ("" if dream_score is None else f"; in its dream {dream_score:,.1f}")
        )
        if self._best is None or scores.lower_bound >= self._best["lower_bound"]:
            checkpoints.replace(self._run.best_path, policy | figures)
            self._best, self._status.best_score = figures, scores.mean
