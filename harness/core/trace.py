"""The record of a run: one JSON object a line, each with the run's id. A run goes on if it cannot be written."""

import itertools
import json
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from pydantic import JsonValue

from harness.core.records import Part, Progress
from harness.core.secrets import Redactor

FORMAT_VERSION = 1


class Trace:
    def __init__(
        self, run_id: str, file: TextIO | None, redact: Redactor, on_progress: Callable[[Progress], None] | None
    ) -> None:
        self.run_id = run_id
        self.redact = redact
        self.closing: dict[str, JsonValue] = {}
        """What the closing row will say."""
        self._file = file
        self._on_progress = on_progress
        self._lock = threading.Lock()

    def write(self, event: str, **fields: JsonValue) -> None:
        if self._file is None:
            return
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        row = {"version": FORMAT_VERSION, "run_id": self.run_id, "time": now, "event": event, **fields}
        try:
            with self._lock:
                if self._file:
                    print(json.dumps(self.redact.within(row)), file=self._file, flush=True)
        except OSError as error:
            self.give_up(error)

    def give_up(self, error: OSError) -> None:
        """No row may follow one that was written in part, so the trace ends here."""
        self.close()
        remedy = "Free some space, or set QUERYWRIGHT_STATE_DIR to a writable folder."
        self.progress("warning", f"The run's trace cannot be written ({error.strerror}), and goes no further. {remedy}")

    def close(self) -> None:
        with self._lock, suppress(OSError):  # Closing tries once more to write what has just failed.
            file, self._file = self._file, None
            if file:
                file.close()

    def progress(self, stage: str, message: str, parts: Sequence[Part] = ()) -> None:
        message = self.redact(" ".join(message.split()))
        self.write("progress", stage=stage, message=message)
        if self._on_progress:
            self._on_progress(Progress(stage=stage, message=message, parts=list(parts)))


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


@contextmanager
def open_trace(
    state_folder: Path | None,
    redact: Redactor,
    on_progress: Callable[[Progress], None] | None = None,
    run_id: str | None = None,
) -> Iterator[Trace]:
    """A trace that gets its closing row however the run ends. Without a folder, nothing is kept."""
    run_id = run_id or new_run_id()
    try:
        file = _create(state_folder.expanduser() / "runs", run_id) if state_folder else None
        trace = Trace(run_id, file, redact, on_progress)
    except OSError as error:
        trace = Trace(run_id, None, redact, on_progress)
        trace.give_up(error)
    try:
        yield trace
    except BaseException as error:
        trace.closing = {"status": "error", "error": f"{type(error).__name__}: {error}"}
        raise
    finally:
        trace.write("end", **trace.closing)
        trace.close()


def _create(folder: Path, run_id: str) -> TextIO:
    """A round that checks its patch again does so under the same id, and gets a further file."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    further = (folder / f"{run_id}.{number}.jsonl" for number in itertools.count(2))
    paths = itertools.chain([folder / f"{run_id}.jsonl"], further)
    return next(path for path in paths if not path.exists()).open("x", encoding="utf-8")
