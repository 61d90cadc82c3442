"""Steps per second with no journal, with files and with Redis, in alternating rounds. Needs redis-server.

The work is the hardest for a journal: the paper's busiest game in full-sized frames, as fast as the emulators go.
"""

import argparse
import socket
import statistics
import subprocess
import tempfile
from contextlib import contextmanager
from unittest import mock

from harness import metrics, report

import reverie
from reverie.cluster import runtime
from reverie.cluster.roles import ShardRole

WORK = {"replay.samples_per_insert": 0.1, "exploration.epsilon": 1, "network.pool": 1, "actors.count": 2}


class Unjournalled(ShardRole):
    def start(self, *arguments):
        super().start(*arguments)
        self._shard._journal = None


@contextmanager
def redis_server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--appendonly", "yes", "--save", ""]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
            try:
                yield f"redis://127.0.0.1:{port}"
            finally:
                server.terminate()


def steps_per_second(role, urls, steps):
    with tempfile.TemporaryDirectory() as folder, mock.patch("reverie.cluster.team.ShardRole", role):
        changes = WORK | {"replay.redis_urls": urls, "validation.games": 0}
        run = reverie.train("dqn", "enduro", run=folder, set=changes, steps=steps, quiet=True)
        if any(run.journal_path(0).glob("*.journal")) != (role is ShardRole):
            raise RuntimeError(f"{role.__name__} did other work")
        first, *_, last = (line for line in metrics(run, "train") if line["updates"] and line["steps"] < steps)
        return (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=80_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with redis_server() as url, runtime.connect(None):
        journals = {"none": (Unjournalled, []), "files": (ShardRole, []), "Redis": (ShardRole, [url])}
        rates = {name: [] for name in journals}
        for _ in range(options.rounds):
            for name, journal in journals.items():
                rates[name].append(round(steps_per_second(*journal, options.steps)))
                print(name, rates[name][-1], flush=True)
    rows = [
        {
            "journal": name,
            "steps/s": statistics.median_low(each),
            "each round": ", ".join(f"{rate:,}" for rate in each),
            "cost": f"{1 - statistics.median_low(each) / statistics.median_low(rates['none']):.1%}",
        }
        for name, each in rates.items()
    ]
    report("journal_cost", rows)


if __name__ == "__main__":
    main()
