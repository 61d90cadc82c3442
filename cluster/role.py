"""What every role has in the Ray dashboard: a name and a log."""

import sys
import time

REPORT_SECONDS = 60


class Role:
    def __init__(self, name: str) -> None:
        """Ray cannot tell a slow constructor from a missing node, so slow imports wait for a later call."""
        self.name, self._reported = name, time.monotonic()

    def __repr__(self) -> str:
        return getattr(self, "name", type(self).__name__)

    def log(self, message: str) -> None:
        print(
            time.strftime("%Y-%m-%d %H:%M:%S"), message, file=sys.stderr, flush=True
        )  # the tab that the dashboard opens

    def log_now_and_then(self, message: str) -> None:
        if time.monotonic() - self._reported >= REPORT_SECONDS:
            self._reported = time.monotonic()
            self.log(message)
