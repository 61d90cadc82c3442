"""Where a run's journals are: in its folder, or in Redis for as long as it trains.

While any key may be in Redis, a note in the folder says where, and which side has the newer replay.
"""

import json
import shutil
import uuid
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from reverie.experiment import redis_urls
from reverie.experiment.dqn_settings import ReplaySettings
from reverie.experiment.errors import UsageError
from reverie.experiment.files import sync_folder, write_atomically
from reverie.experiment.run_folder import Run, read_json
from reverie.replay_server.journal import Journal

if TYPE_CHECKING:
    from reverie.replay_server.redis_journal import RedisJournal


@dataclass(frozen=True)
class Stream:
    url: str
    key: str
    password: str | None = field(repr=False)

    def open(self, replay: ReplaySettings) -> "RedisJournal":
        from reverie.replay_server.redis_journal import RedisJournal

        return RedisJournal(self.url, self.password, self.key, replay.shard_blocks)


def _streams(urls: list[str], name: str, replay: ReplaySettings) -> list[Stream]:
    password = redis_urls.password()
    return [Stream(urls[i % len(urls)], f"reverie:{name}:shard-{i}", password) for i in range(replay.shard_count)]


def _note(run: Run, urls: list[str], name: str, newer: str) -> None:
    write_atomically(run.redis_path, json.dumps({"urls": urls, "name": name, "newer": newer}).encode())


def move_out(run: Run, replay: ReplaySettings) -> list[Path] | list[Stream]:
    """Each shard's journal. With Redis, the folder's are first copied there."""
    folders = [run.journal_path(shard) for shard in range(replay.shard_count)]
    if not (urls := redis_urls.in_use(replay.redis_urls)):
        return folders
    name = uuid.uuid4().hex  # new each time, so that copies of one folder never share a key
    _note(run, urls, name, "folder")
    streams = _streams(urls, name, replay)
    for folder, stream in zip(folders, streams, strict=True):
        with closing(stream.open(replay)) as journal:
            journal.create()
            for record in Journal(folder, replay.shard_blocks).records():
                journal.append(record)
    _note(run, urls, name, "redis")
    return streams


def _copy_home(stream: Stream, folder: Path, replay: ReplaySettings) -> None:
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    with closing(stream.open(replay)) as source, closing(Journal(partial, replay.shard_blocks)) as copy:
        for record in source.records():
            copy.append(record)
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)
    sync_folder(folder.parent)


def move_home(run: Run, replay: ReplaySettings) -> None:
    """Makes the folder whole and removes the run's keys. It can be cut off anywhere, and called again."""
    if not run.redis_path.exists():
        return
    note = read_json(run.redis_path)
    noted, name = redis_urls.parse(note.get("urls"), str(run.redis_path)), note.get("name")
    if not noted or not isinstance(name, str) or note.get("newer") not in ("folder", "redis"):
        raise UsageError(f"{run.redis_path} is damaged: it does not say where the replay is")
    # The same number of servers under other names is taken for the same servers, which have moved.
    named = redis_urls.in_use(replay.redis_urls)
    urls = named if len(named) == len(noted) and set(named) != set(noted) else noted
    streams = _streams(urls, name, replay)
    if note["newer"] == "redis":
        for shard, stream in enumerate(streams):
            _copy_home(stream, run.journal_path(shard), replay)
        _note(run, urls, name, "folder")
    for stream in streams:
        with closing(stream.open(replay)) as journal:
            journal.remove()
    run.redis_path.unlink()
