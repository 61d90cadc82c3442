"""Connects to Ray: the cluster that the user names, or one embedded for the length of a run."""

import logging
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock
from urllib.parse import urlsplit

import psutil

from reverie.experiment import machine
from reverie.experiment.errors import RunFailedError, UsageError

CONNECT_SECONDS = 5
SHUTDOWN_SECONDS = 10


def check_address(address: str) -> None:
    """Ray itself retries a wrong address for minutes."""
    if address == "auto":
        from ray._private.services import canonicalize_bootstrap_address

        try:
            address = canonicalize_bootstrap_address(address) or ""
        except ConnectionError:
            raise UsageError("--address auto: no Ray cluster is running on this machine") from None
    try:
        parts = urlsplit(f"//{address}")
        if not parts.hostname or not parts.port or parts.path:
            raise ValueError
    except ValueError:
        raise UsageError(f"--address takes auto or the head's host:port, not {address!r}") from None
    try:
        socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise UsageError(f"no Ray cluster answers at {address}: {error}") from None


def _is_on_loopback_only(address: str) -> bool:
    from ray._private.services import resolve_ip_for_localhost

    host, _, port = address.rpartition(":")
    if (own_address := resolve_ip_for_localhost(host or address)) == (host or address):
        return False
    try:
        socket.create_connection((own_address, int(port)), CONNECT_SECONDS).close()
    except OSError:
        return True
    return False


def _end(head: subprocess.Popen) -> None:
    """Asks the head to end Ray, then kills whatever it started that is left."""
    started = []
    with suppress(psutil.NoSuchProcess):
        started = psutil.Process(head.pid).children(recursive=True)
    with suppress(subprocess.TimeoutExpired):
        head.communicate(timeout=SHUTDOWN_SECONDS)
    head.kill()
    head.wait()
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def embedded() -> Iterator[str]:
    """In a session of its own, so that a signal to the terminal's processes leaves Ray up for the last checkpoint."""
    reading, writing = os.pipe()
    with tempfile.TemporaryFile("w+") as log, os.fdopen(reading) as reply:
        # -P keeps the working folder, and any ray.py in it, off the import path.
        command = [sys.executable, "-P", "-m", "reverie.cluster.head", str(machine.cores()), str(writing)]
        head = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, pass_fds=[writing], start_new_session=True
        )
        os.close(writing)
        try:
            import ray  # noqa: F401 (a slow import, made while the head starts)

            if not (address := reply.read()):
                head.wait()
                log.seek(0)
                raise RunFailedError("Ray did not start: " + log.read().strip().rpartition("\n")[2])
            yield address
        finally:
            _end(head)


@contextmanager
def connect(address: str | None, own_modules: Sequence[str] = ()) -> Iterator[str | None]:
    """Yields the dashboard's address. `own_modules` are paths, and are sent to every node.

    A program that has called ray.init itself keeps that connection.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield None
        return
    with ExitStack() as stack:
        is_embedded, address = address is None, address or stack.enter_context(embedded())
        import ray
        from ray._private import ray_constants

        if is_embedded or _is_on_loopback_only(address):
            # Otherwise Ray swaps 127.0.0.1 for this machine's own address, and opens this process's port there.
            stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        try:
            # Under `uv run`, Ray would upload the working folder and install it again for each worker.
            with mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False):
                shipped = {"py_modules": list(own_modules)} if own_modules else None
                context = ray.init(address, runtime_env=shipped, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
            raise RunFailedError(f"cannot join Ray at {address}: {' '.join(str(error).split())}") from error
        stack.callback(ray.shutdown)
        yield f"http://{context.dashboard_url}" if context.dashboard_url else None
