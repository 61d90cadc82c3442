"""The run folder: its layout, its format version, its status, and the lock that gives it to one driver.

`reverie status` needs this file alone, so it imports nothing slow.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from reverie.experiment.errors import UsageError
from reverie.experiment.files import is_locked, lock, write_atomically

FORMAT = 1
SWEEP_PLAN = "sweep.json"  # in a folder of run folders
LOCK_WAIT_SECONDS = 0.5  # `status` takes the lock for an instant, to see whether it is free


@dataclass
class Status:
    game: str
    protocol: str  # of validation
    state: Literal["running", "finished", "interrupted", "failed"] = "running"
    reason: str = ""  # why it ended, or what it waits for
    steps: int = 0
    updates: int = 0
    seconds: float = 0
    real_episodes: int = 0  # games begun, in training and validation
    recent_score: float | None = None  # the mean of the last training games
    best_score: float | None = None  # the best checkpoint's validation mean
    restarts: int = 0  # of roles that died or hung
    replay: dict[str, int] | None = None  # DQN: its size and bytes
    generations: int | None = None  # World Models: those of the last round
    rounds: int | None = None  # World Models: those that are over
    dream_score: float | None = None  # World Models: C's score in the dream, at the last validation
    stage: str | None = None  # World Models: the round and stage, and how far it is


class Run:
    """A run's folder. It can be passed wherever a path is taken."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.config_path = self.path / "config.yaml"
        self.metrics_path = self.path / "metrics.jsonl"
        self.tensorboard_path = self.path / "tensorboard"
        self.latest_path = self.path / "checkpoints" / "latest.safetensors"
        self.best_path = self.path / "checkpoints" / "best.safetensors"
        self.history_path = self.path / "checkpoints" / "history"
        self.redis_path = self.path / "replay" / "redis.json"
        self._manifest_path = self.path / "run.json"
        self._status_path = self.path / "status.json"
        self._lock_path = self.path / "lock"

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def journal_path(self, shard: int) -> Path:
        return self.path / "replay" / f"shard-{shard}"

    def rollouts_path(self, shard: str) -> Path:
        return self.path / "rollouts" / f"{shard}.safetensors"

    def latents_path(self, shard: str) -> Path:
        return self.path / "latents" / f"{shard}.safetensors"

    @classmethod
    def named(cls, name: str) -> Run:
        """A new, empty runs/<name>-<time>. Runs started in the same second get a number as well."""
        stem, number = f"runs/{name}-{time.strftime('%Y%m%d-%H%M%S')}", 1
        while True:
            run = cls(stem if number == 1 else f"{stem}-{number}")
            try:
                run.path.mkdir(parents=True)
                return run
            except FileExistsError:
                number += 1
            except OSError as error:
                raise UsageError(f"cannot create {run.path}: {error.strerror}") from None

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Run:
        run = cls(path)
        if not run.exists():
            cause = "it has no run.json" if run.path.exists() else "it does not exist"
            raise UsageError(f"{run.path} is not a run folder: {cause}")
        version = read_json(run._manifest_path).get("format")
        if version != FORMAT:
            raise UsageError(f"{run.path} has format {version!r}, and this version of Reverie reads format {FORMAT}")
        return run

    def exists(self) -> bool:
        return self._manifest_path.is_file()

    def take(self) -> None:
        """Makes a new or empty folder this process's."""
        taken = UsageError(f"{self.path} is taken: choose another --run, or continue a run with 'reverie resume'")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if any(self.path.iterdir()):
                raise taken
            self._lock_path.touch(exist_ok=False)
        except FileExistsError:
            raise taken from None
        except OSError as error:
            raise UsageError(f"cannot create {self.path}: {error.strerror}") from None

    @contextmanager
    def create(self, config: str, versions: dict[str, str], status: Status) -> Iterator[None]:
        """Fills a new or empty folder, and holds it."""
        self.take()
        with self.hold():
            write_atomically(self.config_path, config.encode())
            self.write_status(status)
            write_atomically(
                self._manifest_path, json.dumps({"format": FORMAT, "versions": versions}, indent=2).encode()
            )
            yield

    @contextmanager
    def hold(self) -> Iterator[None]:
        try:
            held = lock(self._lock_path, LOCK_WAIT_SECONDS)
        except OSError as error:
            raise UsageError(f"cannot write to {self.path}: {error.strerror}") from None
        if held is None:
            raise UsageError(f"{self.path} is taken: another process is training in it")
        with held:
            yield

    def status(self) -> Status:
        live = is_locked(self._lock_path)
        try:
            status = Status(**read_json(self._status_path))
            numbers = status.steps, status.updates, status.seconds, status.real_episodes, status.restarts
            scores = status.recent_score or 0, status.best_score or 0, status.dream_score or 0
            replay = (status.replay["size"], status.replay["bytes"]) if status.replay else ()
            sum((*numbers, *scores, *replay))  # only numbers add up
        except TypeError, KeyError:
            raise UsageError(f"{self._status_path} is damaged: it does not hold a run's status") from None
        if status.state == "running" and not live:
            status.state, status.reason = "interrupted", "its driver was killed"
        return status

    def write_status(self, status: Status) -> None:
        write_atomically(self._status_path, json.dumps(asdict(status), indent=2).encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is damaged: {error}") from None
    if not isinstance(content, dict):
        raise UsageError(f"{path} is damaged: it is not a JSON object")
    return content
