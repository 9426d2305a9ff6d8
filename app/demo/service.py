"""The real `querywright serve` or `worker`, as a child whose log can be followed."""

import re
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TypeVar

from app.round.child import machine_environment, querywright_command
from harness.core.errors import QuerywrightError

Found = TypeVar("Found")

_POLL_SECONDS = 0.02
_STOP_SECONDS = 40


class Service:
    def __init__(self, process: subprocess.Popen[str], on_line: Callable[[str], None] | None) -> None:
        self.process = process
        self.log: list[str] = []
        self._on_line = on_line
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def webhook_url(self) -> str:
        return self.wait_for_log(r"Listening on (\S+)")[1]

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        return self.wait_for(lambda: re.search(pattern, "\n".join(self.log)))

    def wait_for(self, look: Callable[[], Found | None]) -> Found:
        """Raises if the service ends first."""
        while True:
            running = self._reader.is_alive()
            if found := look():
                return found
            if not running:
                last_words = self.log[-1] if self.log else "The server ended without a word."
                raise QuerywrightError(last_words.removeprefix("querywright: "))
            time.sleep(_POLL_SECONDS)

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_STOP_SECONDS)
        self.process.kill()
        self.process.wait()
        self._reader.join()

    def _read(self) -> None:
        assert self.process.stderr
        with self.process.stderr as lines:
            for line in lines:
                self.log.append(line.rstrip())
                if self._on_line:
                    self._on_line(line.rstrip())


@contextmanager
def running_service(
    *arguments: str, settings: Mapping[str, str], on_line: Callable[[str], None] | None = None
) -> Iterator[Service]:
    """It gets the given settings, and none of the user's."""
    env = {**machine_environment(), **settings}
    direct = ",".join(filter(None, ["127.0.0.1", env.get("no_proxy") or env.get("NO_PROXY")]))
    process = subprocess.Popen(
        querywright_command(*arguments), env={**env, "no_proxy": direct, "NO_PROXY": direct},
        stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8", errors="replace", start_new_session=True,
    )  # fmt: skip
    service = Service(process, on_line)
    try:
        yield service
    finally:
        service.stop()
