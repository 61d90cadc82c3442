"""A shard of rollouts or of their latents: plain arrays with a row for each decision, episode after episode.

Rollouts have `pictures` and `picture_bytes`, each picture compressed by itself so that any can be read alone.
Latents have `mean` and `log_variance` in their place. Both have `action`, `reward`, `game_over`, `first_layer`
(what C's first layer gave as it drove) and `lengths`, the rows of each episode.
"""

from collections.abc import Iterator

import numpy as np
import zstandard

Shard = dict[str, np.ndarray]


def pack_picture(picture: np.ndarray) -> bytes:
    return zstandard.compress(picture.data, 1)


def pictures(shard: Shard, rows: np.ndarray, side: int) -> np.ndarray:
    """[len(rows), side, side, 3] uint8"""
    ends, sizes = shard["picture_bytes"].cumsum()[rows].tolist(), shard["picture_bytes"][rows].tolist()
    packed, decompressor = shard["pictures"].data, zstandard.ZstdDecompressor()
    parts = (decompressor.decompress(packed[end - size : end]) for end, size in zip(ends, sizes, strict=True))
    return np.frombuffer(bytearray().join(parts), np.uint8).reshape(-1, side, side, 3)


def episodes(shards: list[Shard], *columns: str) -> Iterator[tuple[np.ndarray, ...]]:
    for shard in shards:
        yield from zip(*(np.split(shard[column], shard["lengths"].cumsum()[:-1]) for column in columns), strict=True)


def ends(shard: Shard, most_decisions: int) -> np.ndarray:
    """Whether each decision ended its episode, by the game's rules or by a stall. The time limit is no such end."""
    ended = shard["game_over"].copy()
    ended[shard["lengths"].cumsum() - 1] |= shard["lengths"] < most_decisions
    return ended


def failures(shard: Shard, most_decisions: int) -> np.ndarray:
    """The `ends` of CarRacing, but for finished laps: the game's ends that come with a reward."""
    return ends(shard, most_decisions) & ~(shard["game_over"] & (shard["reward"] > 0))


def run_ups(shard: Shard, most_decisions: int, stall_decisions: int) -> np.ndarray:
    """Whether each decision came shortly before the last reward of an episode that stalled."""
    marked = np.zeros(len(shard["action"]), bool)
    stalled = ends(shard, most_decisions) & ~shard["game_over"]
    for end, length in zip(shard["lengths"].cumsum(), shard["lengths"], strict=True):
        near, far = (end - min(length, round(stalls * stall_decisions)) for stalls in (1.5, 2.7))
        marked[far:near] = stalled[end - 1]
    return marked
