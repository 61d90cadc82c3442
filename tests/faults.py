"""Harms the roles of a live run, and checks what its replay holds."""

import os
import sys
from collections import defaultdict
from contextlib import contextmanager, suppress

import psutil
from helpers import metrics, wait_until

from reverie.experiment import presets
from reverie.replay_server.codec import Chunk
from reverie.replay_server.journal import Journal

# `ray start` refuses to add a node to a cluster on loopback. The node ends with this process.
NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams
options = dict(num_cpus=int(sys.argv[2]), num_gpus=int(sys.argv[3]), object_store_memory=10**8)
node = Node(RayParams(gcs_address=sys.argv[1], dashboard_agent_listen_port=0, **options), head=False)
signal.pause()
"""


@contextmanager
def extra_node(address, cpus=0, gpus=0):
    environment = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    node = psutil.Popen([sys.executable, "-c", NODE, address, str(cpus), str(gpus)], env=environment)
    try:
        yield node
    finally:
        if node.poll() is None:
            node.terminate()
            node.wait()


def kill_tree(root):
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def roles(root, role):
    """The live processes of one class of role, among those that `root` has started."""
    found = []
    for process in psutil.Process(root.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "".join(process.cmdline()[:1]).startswith(f"ray::{role}"):
                found.append(process)
    return found


def wait_for_recovery(driver, run, restarts, mark=lambda status: status.steps):
    """Until the run has counted this many restarts, and has then got further."""

    def status():
        assert driver.poll() is None, driver.communicate()
        return run.status()

    wait_until(lambda: status().restarts >= restarts)
    before = mark(status())
    wait_until(lambda: mark(status()) > before and not status().reason.startswith(("starting", "waiting for")))


def restarted(run):
    return [line["role"].partition("-")[0] for line in metrics(run, "restart")]


def journalled(run):
    replay = presets.read(run.config_path).replay
    return [list(Journal(run.journal_path(i), replay.shard_blocks).records()) for i in range(replay.shard_count)]


def assert_each_step_is_there_once(run):
    """For a run that has evicted nothing. Each actor numbers its chunks, so a gap or a repeat would show."""
    total = 0
    for records in journalled(run):
        chunks, sequences = [Chunk.from_bytes(record.payload) for record in records], defaultdict(list)
        for chunk in chunks:
            sequences[chunk.writer].append(chunk.sequence)
        assert all(numbers == list(range(len(numbers))) for numbers in sequences.values())
        assert sum(chunk.steps for chunk in chunks) == records[-1].steps
        total += records[-1].steps
    status = run.status()
    assert total == status.steps == status.replay["size"]
    acknowledged = [line["steps"] for line in metrics(run, "train")]
    assert acknowledged == sorted(acknowledged)
