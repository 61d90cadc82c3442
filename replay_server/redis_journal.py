"""A shard's chunks in a Redis stream, behind the interface of the file journal."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from reverie.experiment.errors import RunFailedError
from reverie.experiment.redis_urls import PASSWORD_VARIABLE
from reverie.replay_server.journal import JournalLostError, Record

ANSWER_SECONDS = 5
RETRIES, RETRY_SECONDS = 40, 0.5  # long enough for a server to start again
PAGE_RECORDS = 256
# A hash beside the stream holds its one writer and its end. So a shard that has been replaced can add nothing,
# a record that is sent twice is added once, and a server that has forgotten records is found out.
_APPEND = """
local writer, last = unpack(redis.call('HMGET', KEYS[2], 'writer', 'end'))
if writer ~= ARGV[1] then return 0 end
if last == ARGV[3] then return 1 end
if last and last ~= ARGV[2] then return 0 end
redis.call('XADD', KEYS[1], 'MINID', ARGV[4], ARGV[3], 'first', ARGV[2], 'steps', ARGV[5], 'chunk', ARGV[6])
redis.call('HSET', KEYS[2], 'end', ARGV[3])
return 1
"""
_CLAIM = "return redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HSET', KEYS[1], 'writer', ARGV[1]) + 1"


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except redis.AuthenticationError:
        raise RunFailedError(f"Redis at {url} refuses the login: check {PASSWORD_VARIABLE}") from None
    except (redis.ConnectionError, redis.TimeoutError) as error:
        raise JournalLostError(f"Redis at {url} does not answer: {error}") from None
    except redis.RedisError as error:
        raise RunFailedError(f"Redis at {url} failed: {error}") from None


def _client(url: str, password: str | None, retries: int) -> Any:
    options: dict[str, Any] = {"socket_timeout": ANSWER_SECONDS, "socket_connect_timeout": ANSWER_SECONDS}
    return redis.Redis.from_url(url, password=password, retry=Retry(ConstantBackoff(RETRY_SECONDS), retries), **options)


def is_persistent(url: str, password: str | None) -> bool:
    """Whether the server keeps an append-only file. Raises at once if it cannot be used."""
    with _explained(url), _client(url, password, 0) as client:
        if int(client.info("server")["redis_version"].partition(".")[0]) < 7:
            raise RunFailedError(f"Redis at {url} is older than version 7")
        return bool(client.info("persistence")["aof_enabled"])


class RedisJournal:
    """Call `create` or read `records` before the first `append`: either makes this the stream's one writer."""

    def __init__(self, url: str, password: str | None, key: str, capacity_blocks: int) -> None:
        self._url, self._capacity_blocks = url, capacity_blocks
        self._keys = f"{key}:chunks", f"{key}:state"
        self._client, self._writer = _client(url, password, RETRIES), uuid.uuid4().hex
        self._append = self._client.register_script(_APPEND)

    def create(self) -> None:
        with _explained(self._url):
            self._client.hset(self._keys[1], "writer", self._writer)

    def records(self) -> Iterator[Record]:
        with _explained(self._url):
            if not self._client.eval(_CLAIM, 1, self._keys[1], self._writer):
                raise RunFailedError(f"Redis at {self._url} has lost the replay's stream {self._keys[0]}")
            after = b"0"
            while page := self._client.xrange(self._keys[0], b"(" + after, count=PAGE_RECORDS):
                for after, fields in page:
                    end_block = int(after.partition(b"-")[0])
                    yield Record(int(fields[b"first"]), end_block, int(fields[b"steps"]), fields[b"chunk"])

    def append(self, record: Record) -> None:
        """Returns once Redis has the record. Drops those that it evicts from the shard."""
        kept_from = max(0, record.end_block - self._capacity_blocks + 1)
        arguments = self._writer, record.first_block, record.end_block, kept_from, record.steps, record.payload
        with _explained(self._url):
            if not self._append(self._keys, arguments):
                raise JournalLostError(f"the stream {self._keys[0]} at {self._url} is not as this shard left it")

    def sync(self) -> None:
        """The server's own `appendfsync` decides when its disk has the records."""

    def remove(self) -> None:
        with _explained(self._url):
            self._client.unlink(*self._keys)

    def close(self) -> None:
        self._client.close()
