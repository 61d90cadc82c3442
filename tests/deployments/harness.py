"""What the two deployment checks share. They need root, and stay in network namespaces that they make."""

import json
import os
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
LIBRARIES = Path(sysconfig.get_path("purelib"))
DQN = (
    "dqn pong --set replay.shards=2 --set actors.count=2 --set validation.period_steps=3000 "
    "--set validation.games=2 --set environment.max_frames=2000"
)
WORLD_MODEL = (
    "world-model car-racing --set rounds=1 --set environment.max_steps=150 --set collect.rollouts=16 "
    "--set vision.updates=50 --set memory.updates=50 --set validation.games=4 --set evolution.workers=2"
)
# Run on the head, it prints the host of each live actor.
ROLES = """
import json, ray
from ray.util.state import list_actors, list_nodes
nodes = {node.node_id: node.node_ip for node in list_nodes()}
alive = list_actors(filters=[("state", "=", "ALIVE")])
print(json.dumps({actor.name.rpartition("-")[0]: nodes[actor.node_id] for actor in alive if actor.name}))
"""


def run(*words, check=True, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    if check and done.returncode:
        sys.exit(f"{' '.join(map(str, words))}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
    return done


def last_json(done):
    return json.loads(done.stdout.strip().splitlines()[-1]) if done.returncode == 0 else {}


def wait_for(what, probe, seconds=400):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        if time.monotonic() > deadline:
            sys.exit(f"timed out waiting for {what}")
        time.sleep(3)
    return found


def holds(claim, is_true):
    print("ok    " if is_true else "FAILED", claim, flush=True)
    if not is_true:
        sys.exit(1)


def namespace(stack, name):
    name = f"reverie-{os.getpid()}-{name}"
    run("ip", "netns", "add", name)
    stack.callback(run, "ip", "netns", "delete", name)
    run("ip", "-n", name, "link", "set", "lo", "up")
    return name
