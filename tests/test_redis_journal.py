"""The Redis journal, on a real server."""

import pytest
import redis
from helpers import make_settings

from reverie import Run, RunFailedError, UsageError, preflight
from reverie.experiment.redis_urls import PASSWORD_VARIABLE, URLS_VARIABLE
from reverie.replay_server import lodging, redis_journal
from reverie.replay_server.journal import Journal, JournalLostError, Record
from reverie.replay_server.redis_journal import RedisJournal


def record(i):
    return Record(2 * i, 2 * i + 2, 16 * (i + 1), bytes([i % 256]) * 100)


def opened(server, capacity=81):
    return RedisJournal(server.url, server.password, "test", capacity)


def filled(server, count):
    journal = opened(server)
    journal.create()
    for i in range(count):
        journal.append(record(i))
    return journal


def test_the_stream_holds_just_what_the_shard_does_and_outlives_a_killed_server(redis_server, monkeypatch):
    monkeypatch.setattr(redis_journal, "PAGE_RECORDS", 7)
    journal = filled(redis_server, 300)
    redis_server.kill()
    redis_server.start()
    journal.append(record(300))
    assert list(opened(redis_server).records()) == [record(i) for i in range(260, 301)]


def test_a_record_that_is_sent_twice_is_added_once_and_a_gap_is_found(redis_server):
    journal = filled(redis_server, 3)
    journal.append(record(2))
    with pytest.raises(JournalLostError):
        journal.append(record(4))
    assert list(opened(redis_server).records()) == [record(i) for i in range(3)]


def test_a_shard_that_was_replaced_can_add_nothing_and_bring_no_key_back(redis_server):
    old, new = filled(redis_server, 3), opened(redis_server)
    list(new.records())
    with pytest.raises(JournalLostError):
        old.append(record(3))
    new.append(record(3))
    new.remove()
    with pytest.raises(JournalLostError):
        new.append(record(4))
    with pytest.raises(RunFailedError, match="has lost"):
        list(old.records())
    assert redis_server.client.keys() == []


@pytest.mark.parametrize("cut_off_at", ["create", "append", "records", "remove"])
def test_a_move_that_is_cut_off_loses_nothing_and_leaves_no_key(redis_server, tmp_path, monkeypatch, cut_off_at):
    urls = [f"{redis_server.url}/0", f"{redis_server.url}/1"]
    run, replay = Run(tmp_path), make_settings(replay={"redis_urls": urls, "shards": 2}).replay
    expected = [[record(0)], [record(0)]]
    for shard in range(2):
        Journal(run.journal_path(shard), replay.shard_blocks).append(record(0))

    def fail_on_the_second_server(journal, *arguments, real=getattr(RedisJournal, cut_off_at)):  # noqa: B008
        if journal._url == urls[1]:
            raise KeyboardInterrupt
        return real(journal, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RedisJournal, cut_off_at, fail_on_the_second_server)
        journal = lodging.move_out(run, replay)[0].open(replay)
        list(journal.records())
        journal.append(record(1))
        expected[0].append(record(1))
        lodging.move_home(run, replay)
    lodging.move_home(run, replay)
    assert [list(Journal(run.journal_path(i), replay.shard_blocks).records()) for i in range(2)] == expected
    assert [redis.from_url(url, password=redis_server.password).keys() for url in urls] == [[], []]
    assert sorted(path.name for path in (tmp_path / "replay").iterdir()) == ["shard-0", "shard-1"]


@pytest.mark.parametrize(
    "urls",
    ["redis://:hunter2@host", ["redis://host?password=hunter2"], "hunter2", {"a": "hunter2"}, "redis://u:hunter2"],
)
def test_a_bad_url_is_refused_without_being_repeated(urls):
    with pytest.raises(UsageError, match=r"replay\.redis_urls") as refusal:
        make_settings(**{"replay.redis_urls": urls})
    assert "hunter2" not in str(refusal.value)


def test_a_server_that_cannot_be_used_is_named_before_anything_starts(redis_server, monkeypatch):
    said = []
    monkeypatch.setenv(URLS_VARIABLE, redis_server.url)
    redis_server.client.config_set("appendonly", "no")
    preflight.check(make_settings(), None, said.append)
    assert ["appendonly off" in line for line in said] == [True]
    monkeypatch.setenv(PASSWORD_VARIABLE, "wrong")
    with pytest.raises(UsageError, match=f"refuses the login: check {PASSWORD_VARIABLE}"):
        preflight.check(make_settings(), None, print)
    redis_server.kill()
    with pytest.raises(UsageError, match=f"{redis_server.url} does not answer"):
        preflight.check(make_settings(), None, print)
    preflight.check(make_settings(replay={"redis_urls": []}), None, print)
