"""A shard's chunks on disk, in segment files that are deleted once the shard has evicted all that they hold."""

import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from reverie.experiment.errors import RunFailedError, UsageError
from reverie.experiment.files import sync_folder

_FIELDS = struct.Struct("<QQQII")  # first block, end block, steps, the payload's length, the payload's checksum
_HEADER = struct.Struct(f"<{_FIELDS.size}sI")  # the fields and their own checksum
SEGMENTS = 8  # per full replay, so the files hold at most about 1/8 more than the shard does


class Record(NamedTuple):
    first_block: int
    end_block: int
    steps: int  # all that the shard has ever been given, this chunk included
    payload: bytes


class JournalLostError(RunFailedError):
    """Its server is away, or is not as the journal left it. A shard that starts again may fare better."""


class Log(Protocol):
    """What a shard needs of a journal, in files or in Redis."""

    def records(self) -> Iterator[Record]: ...
    def append(self, record: Record) -> None: ...
    def sync(self) -> None: ...


def _read_segment(path: Path, is_last: bool) -> Iterator[tuple[Record, int]]:
    """Each record and the offset after it. A write cut short at the very end was never acknowledged: it is skipped."""
    with path.open("rb") as file:
        while header := file.read(_HEADER.size):
            if len(header) == _HEADER.size:
                fields, fields_checksum = _HEADER.unpack(header)
                if zlib.crc32(fields) != fields_checksum:
                    raise UsageError(f"the replay journal {path} is damaged near byte {file.tell():,}")
                first_block, end_block, steps, length, checksum = _FIELDS.unpack(fields)
                payload = file.read(length)
                if len(payload) == length:
                    if zlib.crc32(payload) != checksum:
                        raise UsageError(f"the replay journal {path} is damaged near byte {file.tell():,}")
                    yield Record(first_block, end_block, steps, payload), file.tell()
                    continue
            if not is_last:
                raise UsageError(f"the replay journal {path} is cut short")


class Journal:
    """Read `records` to the end before the first `append`: that finds where to go on."""

    def __init__(self, folder: Path, capacity_blocks: int) -> None:
        self._folder = folder
        self._capacity_blocks = capacity_blocks
        self._segments = sorted(int(path.stem) for path in folder.glob("[0-9]" * 15 + ".journal"))  # first blocks
        self._whole_bytes = 0
        self._file: BinaryIO | None = None

    def _path(self, segment: int) -> Path:
        return self._folder / f"{segment:015d}.journal"

    def records(self) -> Iterator[Record]:
        """Changes nothing on disk."""
        end_block = self._segments[0] if self._segments else 0
        for segment in self._segments:
            if segment != end_block:
                raise UsageError(f"the replay journal lacks the chunks before {self._path(segment)}")
            self._whole_bytes = 0
            for record, offset in _read_segment(self._path(segment), segment == self._segments[-1]):
                self._whole_bytes, end_block = offset, record.end_block
                yield record
        if self._segments and self._segments[0] > max(0, end_block - self._capacity_blocks):
            raise UsageError(f"the replay journal lacks the chunks before {self._path(self._segments[0])}")

    def append(self, record: Record) -> None:
        """Returns once the operating system has the record, so that it outlives this process."""
        if self._file is None and self._segments:
            os.truncate(self._path(self._segments[-1]), self._whole_bytes)
            self._file = self._path(self._segments[-1]).open("ab")
        if self._file is None or record.first_block - self._segments[-1] >= self._capacity_blocks / SEGMENTS:
            self.close()
            self._folder.mkdir(parents=True, exist_ok=True)
            self._segments.append(record.first_block)
            self._file = self._path(record.first_block).open("ab")
            sync_folder(self._folder)
        fields = _FIELDS.pack(*record[:3], len(record.payload), zlib.crc32(record.payload))
        self._file.write(_HEADER.pack(fields, zlib.crc32(fields)) + record.payload)
        self._file.flush()
        # Judged without the new record, so that the files are whole even if a power cut takes it back.
        while len(self._segments) > 1 and self._segments[1] <= record.first_block - self._capacity_blocks:
            self.sync()
            self._path(self._segments.pop(0)).unlink()

    def sync(self) -> None:
        """Returns once the disk has every record, so that they outlive a power cut."""
        if self._file is not None:
            os.fsync(self._file.fileno())

    def close(self) -> None:
        if self._file is not None:
            self.sync()
            self._file.close()
            self._whole_bytes = self._path(self._segments[-1]).stat().st_size
            self._file = None
