"""Bytes per transition on the paper's seven games: as `reverie status` reports them, and as the shard's process grows.

Each game is a real run through Ray, with random play and so few updates that the emulators set the pace.
"""

import argparse

from harness import report
from live_run import live_run

GAMES = ["beam_rider", "breakout", "enduro", "pong", "qbert", "seaquest", "space_invaders"]


def measure(game, pool, transitions):
    changes = {"replay.shards": 1, "replay.samples_per_insert": 0.1, "replay.priority_exponent": 0}
    changes |= {"validation.games": 0, "exploration.epsilon": 1, "actors.count": 2, "network.pool": pool}
    with live_run("dqn", game, changes=changes) as live:
        readings = []
        for size in (0, transitions):  # from the first updates on, when the shard has loaded its compiled loops
            replay = live.wait_for(lambda status, size=size: status.updates and status.replay["size"] > size).replay
            readings.append((replay["size"], replay["bytes"], live.processes()["shard"][0].memory_info().rss))
        live.stop()
        journal_bytes = sum(path.stat().st_size for path in live.run.path.glob("replay/*/*"))
        journal_bytes /= live.run.status().replay["size"]
    size, reported, resident = (last - first for first, last in zip(readings[0], readings[-1], strict=True))
    return {
        "game": game,
        "frames": f"{84 // pool}x{84 // pool}",
        "transitions": readings[-1][0],
        "reported, bytes each": round(readings[-1][1] / readings[-1][0]),
        "resident, bytes each": round(resident / size),
        "resident / reported": round(resident / reported, 2),
        "journal, bytes each": round(journal_bytes),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", nargs="+", default=GAMES)
    parser.add_argument("--transitions", type=int, default=200_000)
    options = parser.parse_args()
    rows = []
    # Full-sized frames take the most bytes. The default's small ones show any overhead most clearly.
    for game, pool in [*((game, 1) for game in options.games), ("pong", 2)]:
        rows.append(measure(game, pool, options.transitions))
        print(rows[-1], flush=True)
    report("replay_memory", rows)


if __name__ == "__main__":
    main()
