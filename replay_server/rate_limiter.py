"""Holds the learner to a fixed number of samples per insert, whichever side of the replay is faster."""

import math
import threading
from typing import Any, Literal, NamedTuple


class Waiting(NamedTuple):
    kind: Literal["warm_up", "learner_waits", "actors_wait", "both_work"]
    reason: str = ""


class RateLimiter:
    """Each step after the warm-up earns the learner `samples_per_insert` samples.

    The learner waits when it has drawn all that it has earned. The actors wait when the steps that they were
    granted are `lead_steps` ahead of what the learner has drawn.
    """

    def __init__(
        self,
        samples_per_insert: float,
        warmup_steps: int,
        lead_steps: float,
        step_limit: int | None = None,
        inserted: int = 0,
        sampled: int = 0,
    ) -> None:
        self._samples_per_insert = samples_per_insert
        self._warmup_steps = warmup_steps
        self._lead_steps = lead_steps
        self.inserted = inserted
        self.sampled = sampled
        self._granted = 0  # steps that actors are playing now
        self._step_limit = math.inf if step_limit is None else step_limit
        self._closed = False
        self._changed = threading.Condition()

    def _earned(self) -> float:
        return (self.inserted - self._warmup_steps) * self._samples_per_insert - self.sampled

    def _exhausted(self) -> bool:
        return self.inserted >= self._step_limit and not self._granted

    def _may_insert(self, actor: int | None = None) -> bool:
        ahead = self._earned() / self._samples_per_insert + self._granted
        return ahead < self._lead_steps and self.inserted + self._granted < self._step_limit

    def begin_insert(self, steps: int, actor: int = 0) -> int | None:
        """Waits for an actor's turn. Returns how many steps come before its own, or None when the run is over."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._exhausted() or self._may_insert(actor))
            if self._closed or self._exhausted():
                return None
            self._granted += steps
            return self.inserted + self._granted - steps

    def end_insert(self, granted: int, inserted: int) -> None:
        with self._changed:
            self._granted -= granted
            self.inserted += inserted
            self._changed.notify_all()

    def take_batches(self, batch_size: int, most: int) -> int:
        """Waits until a batch is earned, and takes up to `most`. Returns 0 when there will never be another."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._exhausted() or self._earned() >= batch_size)
            batches = 0 if self._closed else max(0, min(most, int(self._earned() // batch_size)))
            self.sampled += batches * batch_size
            self._changed.notify_all()
            return batches

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def waiting(self, batch_size: int) -> Waiting:
        """Who waits for what."""
        with self._changed:
            if (missing := self._warmup_steps - self.inserted) > 0:
                return Waiting("warm_up", f"the learner waits for {missing:,} more warm-up steps")
            if self._earned() < batch_size:
                return Waiting("learner_waits", "the learner waits for the actors' steps")
            if self._granted or self._may_insert():
                return Waiting("both_work")
            return Waiting("actors_wait", "the actors wait for the learner's updates")


class Lockstep(RateLimiter):
    """One at a time and in a fixed order: an actor plays, the learner uses up what that earned, the next actor plays.

    The learner must finish with its batches before it asks for more.
    """

    def __init__(self, actors: int, batch_size: int, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._actors, self._batch_size = actors, batch_size
        self._next_actor, self._is_learning = 0, False

    def _may_insert(self, actor: int | None = None) -> bool:
        is_quiet = not (self._granted or self._is_learning) and self._earned() < self._batch_size
        return is_quiet and actor in (None, self._next_actor) and self.inserted < self._step_limit

    def end_insert(self, granted: int, inserted: int) -> None:
        with self._changed:
            self._next_actor = (self._next_actor + 1) % self._actors
            super().end_insert(granted, inserted)

    def take_batches(self, batch_size: int, most: int) -> int:
        with self._changed:
            self._is_learning = False
            self._changed.notify_all()
            batches = super().take_batches(batch_size, most)
            self._is_learning = batches > 0
            return batches
