"""Turns Ctrl-C, SIGTERM and a closed terminal into a request to stop, so that a run can save itself first."""

import signal
import threading
from types import FrameType
from typing import Self


class StopRequest:
    """A second Ctrl-C raises KeyboardInterrupt at once."""

    def __init__(self) -> None:
        self.signal_name = ""
        on_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if on_main_thread else ()
        self._previous = {number: signal.getsignal(number) for number in numbers}
        if self._previous.get(signal.SIGHUP) == signal.SIG_IGN:  # nohup
            del self._previous[signal.SIGHUP]

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.signal_name == "SIGINT" and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal_name = signal.Signals(number).name

    def listen(self) -> None:
        """Call again after ray.init, which takes SIGTERM for itself."""
        for number in self._previous:
            signal.signal(number, self._handle)

    def __enter__(self) -> Self:
        self.listen()
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)
