"""The real `querywright serve` or `worker`, as a child whose log can be followed."""

import json
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from app.round.child import machine_environment, querywright_command
from harness.core.errors import QuerywrightError

Found = TypeVar("Found")
LogLine = dict[str, Any]

_POLL_SECONDS = 0.02
_STOP_SECONDS = 40


class Service:
    def __init__(self, process: subprocess.Popen[str], on_event: Callable[[LogLine], None] | None) -> None:
        self.process = process
        self.log: list[str] = []
        self.events: list[LogLine] = []
        self._on_event = on_event
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def webhook_url(self) -> str:
        return str(self.wait_for_event("listening")["url"])

    def wait_for_event(self, *names: str) -> LogLine:
        """The first line of the log that is one of these events."""
        return self.wait_for(lambda: next((line for line in self.events if line["event"] in names), None))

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
                # A refusal to start is a plain line, and a kill can cut one short.
                with suppress(json.JSONDecodeError):
                    self.events.append(event := json.loads(line))
                    if self._on_event:
                        self._on_event(event)
        # A dying process closes its pipes before it has an exit code, which `wait_for` may be asked to look at.
        self.process.wait()


@contextmanager
def running_service(
    *arguments: str, settings: Mapping[str, str], on_event: Callable[[LogLine], None] | None = None
) -> Iterator[Service]:
    """Starts the service with the given settings, and with none from the user's environment."""
    env = {**machine_environment(), **settings}
    direct = ",".join(filter(None, ["127.0.0.1", env.get("no_proxy") or env.get("NO_PROXY")]))
    process = subprocess.Popen(
        querywright_command(*arguments), env={**env, "no_proxy": direct, "NO_PROXY": direct},
        stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8", errors="replace", start_new_session=True,
    )  # fmt: skip
    service = Service(process, on_event)
    try:
        yield service
    finally:
        service.stop()
