"""A real Redis on loopback, with a password and an append-only file."""

import secrets
import socket
import subprocess

import redis


class RedisServer:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self._folder, self.password, self.url = folder, secrets.token_hex(16), f"redis://127.0.0.1:{self._port}"
        patient = redis.retry.Retry(redis.backoff.ConstantBackoff(0.05), 400)
        self.client = redis.from_url(self.url, password=self.password, retry=patient)
        self.start()

    def start(self):
        options = {"bind": "127.0.0.1", "port": self._port, "requirepass": self.password, "appendonly": "yes"}
        words = [str(word) for name, value in options.items() for word in (f"--{name}", value)]
        self._process = subprocess.Popen(
            ["redis-server", *words, "--save", ""], cwd=self._folder, stdout=subprocess.DEVNULL
        )
        self.client.ping()

    def kill(self):
        self._process.kill()
        self._process.wait()
