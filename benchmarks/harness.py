"""What the benchmarks share: the machine's name, fresh processes, and results as tables and as files."""

import json
import multiprocessing
import platform
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from reverie.experiment import machine
from reverie.experiment.versions import versions

RESULTS = Path(__file__).with_name("results")


def processor():
    info = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", info.read_text(), re.MULTILINE)) if info.exists() else {}
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def fresh_processes(count, start=None, *arguments):
    """None inherits this one's threads, caches or memory. Each begins with start(*arguments)."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), start, arguments)


def in_fresh_process(function, *arguments):
    with fresh_processes(1) as pool:
        return pool.submit(function, *arguments).result()


def rate(work, seconds):
    """`work` returns how many things it did."""
    work()
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        count += work()
    return count / (time.perf_counter() - began)


def medians(contenders, seconds, rounds=5):
    """Of alternating rounds, so that a machine whose speed drifts treats all alike."""
    rates = [[rate(work, seconds) for work in contenders] for _ in range(rounds)]
    return [round(statistics.median(column)) for column in zip(*rates, strict=True)]


def metrics(run, event):
    lines = map(json.loads, run.metrics_path.read_text().splitlines())
    return [line for line in lines if line["event"] == event]


def _write(path, fields):
    """JSON with a line for each field."""
    path.parent.mkdir(exist_ok=True)
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
    path.write_text("{\n" + lines + "\n}\n")


def show(name):
    """Prints results/<name>.json as a Markdown table."""
    result = json.loads((RESULTS / f"{name}.json").read_text())
    rows = result["rows"]
    print(f"\n{name}: {result['processor']}, {result['cores']} cores\n")
    print("| " + " | ".join(rows[0]) + " |\n" + "|---" * len(rows[0]) + "|")
    for row in rows:
        cells = (f"{value:,}" if isinstance(value, int) else str(value) for value in row.values())
        print("| " + " | ".join(cells) + " |")


def report(name, rows, **details):
    about = {"processor": processor(), "cores": machine.cores(), "versions": versions()}
    _write(RESULTS / f"{name}.json", about | {"rows": rows} | details)
    show(name)


def keep_curve(run):
    """For reports to draw beside users' runs."""
    from reverie.reporting import reference_curves
    from reverie.reporting.record import Record

    curve = reference_curves.curve(Record(run))
    name = re.sub(r"\W", "_", "{game} {preset} seed {seed}".format(**curve["task"], seed=curve["seed"]))
    _write(reference_curves.FOLDER / f"{name}.json", curve)
