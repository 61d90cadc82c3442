"""Prioritised 3-step samples per second from 200,000 transitions of Breakout, in batches of 256.

A shard stands beside cpprb on one core, and then feeds the learner's decoding through Ray. CPPRB_PYTHON names an
interpreter that has cpprb 11, which builds up to Python 3.12. Without it there is no row for cpprb.
"""

import argparse
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import zstandard
from harness import medians, report

from reverie import preflight
from reverie.actors.collector import Collector
from reverie.cluster import runtime
from reverie.experiment import presets
from reverie.experiment.dqn_settings import STACK
from reverie.learner.feeder import ROUND_SAMPLES
from reverie.learner.learner import CUDA_FEEDERS
from reverie.models.threads import use_threads
from reverie.replay_server.client import ReplayClient
from reverie.replay_server.codec import LAST, TERMINAL
from reverie.replay_server.shard import Shard

BATCH, N_STEP = 256, 3


def random_play(settings, transitions):
    collector = Collector(presets.changed(settings, {"replay.priority_exponent": 0}), 0, 1)
    return [collector.collect(0)[0][0] for _ in range(-(-transitions // collector.rows))]


@contextmanager
def cpprb(python, settings, chunks):
    replay, parts = settings.replay, chunks[0].block_bytes.shape[1]
    blocks = (
        block
        for emulator in range(settings.actors.emulators)
        for chunk in chunks
        for block in chunk.blocks()[emulator * parts : (emulator + 1) * parts]
    )
    frames = np.frombuffer(b"".join(map(zstandard.decompress, blocks)), np.uint8)
    act, rew, flags = (np.hstack([getattr(chunk, name) for chunk in chunks]) for name in ("action", "reward", "flags"))
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(
            file.name,
            frames=frames.reshape(*act.shape, *settings.network.frame_shape),
            act=act,
            rew=rew,
            done=flags & (TERMINAL | LAST) > 0,
            sizes=[replay.capacity, STACK, BATCH],
            exponents=[replay.priority_exponent, replay.importance_exponent],
        )
        command = [python, Path(__file__).with_name("cpprb_peer.py"), file.name]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:

            def work():
                print(file=peer.stdin, flush=True)
                return int(peer.stdout.readline())

            yield work


def drawing(settings, exchange, batches, decodes):
    """Draws batches and hands back new priorities, as a feeder does."""
    rng, shape = np.random.default_rng(0), settings.network.frame_shape
    client = ReplayClient(exchange, 1, shape, settings.replay.importance_exponent, rng)
    keys, out = np.empty(0, np.int64), np.empty((2, BATCH, STACK, *shape), np.uint8)

    def work():
        nonlocal keys
        drawn = client.draw(batches, BATCH, keys, rng.random(len(keys)))
        for places in drawn.batches if decodes else ():
            client.decode(drawn.sample, places, out)
        keys = drawn.sample.ids
        return len(keys)

    return work


def on_one_core(settings, chunks, seconds, cpprb_python):
    shard = Shard(settings.replay, np.random.default_rng(0))
    for chunk in chunks:
        shard.insert(chunk)
    ours = [drawing(settings, lambda asked: [shard.exchange(*asked[0])], 1, decodes) for decodes in (False, True)]
    contenders = dict(zip(("a shard, before decoding", "a shard, with decoding"), ours, strict=True))
    with ExitStack() as stack:
        if cpprb_python:
            contenders["cpprb"] = stack.enter_context(cpprb(cpprb_python, settings, chunks))
        return dict(zip(contenders, medians(list(contenders.values()), seconds), strict=True))


def through_ray(settings, chunks, seconds):
    from reverie.cluster.crew import Crew
    from reverie.cluster.roles import ShardRole, exchange_with

    crew = Crew(lambda *_: None, 60)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CUDA_FEEDERS) as threads:
        shard = crew.create(ShardRole, "shard")
        crew.ask(shard, "start", settings, 0, Path(folder), None)
        for chunk in chunks:
            crew.ask(shard, "insert", chunk)
        feeders = [drawing(settings, exchange_with([shard]), ROUND_SAMPLES // BATCH, True) for _ in range(CUDA_FEEDERS)]
        [rate] = medians([lambda: sum(threads.map(lambda work: sum(work() for _ in range(10)), feeders))], seconds)
        crew.disband()
    return {f"through Ray, decoded by {CUDA_FEEDERS} threads": rate}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transitions", type=int, default=200_000)
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    use_threads(1)
    rows = []
    with runtime.connect(None):
        for pool in (1, 2):
            changes = {"network.pool": pool, "replay.n_step": N_STEP, "replay.capacity": options.transitions}
            changes |= {"replay.shards": 1, "replay.priority_exponent": 0.6, "replay.importance_exponent": 0.4}
            settings = preflight.new_settings("dqn", "breakout", None, None, changes)
            chunks, side = random_play(settings, options.transitions), settings.network.side
            rates = on_one_core(settings, chunks, options.seconds, os.environ.get("CPPRB_PYTHON"))
            rates |= through_ray(settings, chunks, options.seconds)
            for name, rate in rates.items():
                ratio = {"x cpprb": round(rate / rates["cpprb"], 2)} if "cpprb" in rates else {}
                rows.append({"frames": f"{side}x{side}", "sampler": name, "samples/s": rate} | ratio)
    report("replay_speed" if ratio else "replay_speed_without_cpprb", rows)


if __name__ == "__main__":
    main()
