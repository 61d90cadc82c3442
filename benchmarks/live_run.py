"""A run that the command line started, watched from the outside."""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, suppress

import psutil

import reverie


def own_megabytes(process):
    """Resident, less the libraries and the object store, which processes share."""
    memory = process.memory_info()
    return (memory.rss - memory.shared) / 1e6


class LiveRun:
    def __init__(self, folder, driver):
        self.run, self.driver = reverie.Run(folder), driver

    def status(self):
        if self.driver.poll() is not None:
            raise RuntimeError(f"the run ended early, with exit status {self.driver.returncode}")
        return self.run.status() if self.run.exists() else None

    def wait_for(self, condition):
        while not ((status := self.status()) and condition(status)):
            time.sleep(0.02)
        return status

    def processes(self):
        """By role: actor, shard, learner, evaluator, worker, driver, and Ray for its own."""
        found = defaultdict(list, driver=[self.driver])
        for process in self.driver.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                name, is_role, _ = "".join(process.cmdline()[:1]).removeprefix("ray::").partition("Role")
                found[name.lower() if is_role else "Ray"].append(process)
        return found

    def totals(self, measure):
        totals = defaultdict(float)
        for role, processes in self.processes().items():
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    totals[role] += measure(process)
        return totals

    def stop(self):
        if self.driver.poll() is None:
            self.driver.terminate()
        self.driver.wait()


@contextmanager
def live_run(*words, folder=None, changes=None, may_resume=False):
    """`words` follow `reverie train`. Without a `folder`, the run is deleted at the end."""
    with tempfile.TemporaryDirectory() as scratch:
        options = [f"--run={folder or scratch}", *(f"--set={key}={value}" for key, value in (changes or {}).items())]
        resumes = may_resume and reverie.Run(folder or scratch).exists()
        rest = ["resume", folder] if resumes else ["train", *map(str, words), *options]
        command = [sys.executable, "-m", "reverie", *rest]
        live = LiveRun(folder or scratch, psutil.Popen(command, stdout=subprocess.DEVNULL))
        try:
            yield live
        finally:
            live.stop()
