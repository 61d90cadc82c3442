import pytest

from reverie import UsageError
from reverie.replay_server.journal import Journal, Record


def record(i):
    return Record(i, i + 1, 8 * (i + 1), bytes([i % 256]) * 100)


def write(folder, count, capacity=80):
    journal = Journal(folder, capacity)
    for i in range(count):
        journal.append(record(i))
    journal.close()
    return sorted(folder.glob("*.journal"))


def test_it_holds_the_replay_and_little_more(tmp_path):
    write(tmp_path, 1_000)
    records = list(Journal(tmp_path, 80).records())
    assert records[-80:] == [record(i) for i in range(920, 1_000)]
    assert len(records) <= 80 + 10 + 1


def test_a_record_is_on_disk_when_append_returns(tmp_path):
    journal = Journal(tmp_path, 80)
    journal.append(record(0))
    assert list(Journal(tmp_path, 80).records()) == [record(0)]
    journal.close()


@pytest.mark.parametrize("lost_bytes", [1, 100, 120])
def test_a_write_cut_short_is_dropped_and_the_journal_goes_on(tmp_path, lost_bytes):
    last = write(tmp_path, 15)[-1]
    last.write_bytes(last.read_bytes()[:-lost_bytes])
    journal = Journal(tmp_path, 80)
    assert list(journal.records()) == [record(i) for i in range(14)]
    journal.append(record(14))
    journal.close()
    assert list(Journal(tmp_path, 80).records()) == [record(i) for i in range(15)]


@pytest.mark.parametrize("place", [3, 60])
def test_a_changed_byte_is_found(tmp_path, place):
    last = write(tmp_path, 15)[-1]
    content = bytearray(last.read_bytes())
    content[place] ^= 1
    last.write_bytes(content)
    with pytest.raises(UsageError, match="damaged"):
        list(Journal(tmp_path, 80).records())


@pytest.mark.parametrize("segment", [0, 1])
def test_a_missing_segment_is_found(tmp_path, segment):
    write(tmp_path, 35)[segment].unlink()
    with pytest.raises(UsageError, match="lacks"):
        list(Journal(tmp_path, 80).records())
