import base64
import errno
import io
import json
import logging
import sys

import jwt
import pytest
import structlog

from app.logs import start_logging

TOKEN = "ghs_4242_" + "a.b-c_" * 20


@pytest.fixture(autouse=True)
def restored_logging(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    yield
    structlog.reset_defaults()
    logging.captureWarnings(False)


def test_every_line_is_json_with_its_context_and_without_secrets(monkeypatch, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-of-no-known-shape")
    monkeypatch.setenv("QUERYWRIGHT_WEBHOOK_SECRET", 'quoted "sécret" \\ words')
    monkeypatch.setenv("QUERYWRIGHT_REDIS_URL", "redis://:long%2Fpassword@localhost:6379/0")
    secrets = [
        "a-key-of-no-known-shape",
        'quoted "sécret" \\ words',
        "long/password",
        "long%2Fpassword",
        TOKEN,
        base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode(),
        jwt.encode({"iss": "4242"}, "k" * 32),
    ]
    words = " | ".join([*secrets, "redis://user:pw@host/0", "unix:///socket?password=pw&db=1", "http://host:80/a@b"])
    start_logging()

    with structlog.contextvars.bound_contextvars(run_id="r1", number=3):
        structlog.get_logger().info("progress", message=f"{words}\nmore")
        logging.getLogger("arq").info("the job's arguments")
        logging.getLogger("arq").error("failed: %s", words, exc_info=ValueError(words))

    own, foreign = map(json.loads, capsys.readouterr().err.splitlines())
    urls = ["redis://user:[redacted]@host/0", "unix:///socket?password=[redacted]&db=1", "http://host:80/a@b"]
    safe = " | ".join(["[redacted]"] * len(secrets) + urls)
    assert own.pop("time") and foreign["time"]
    assert own == {"level": "info", "event": "progress", "message": f"{safe}\nmore", "run_id": "r1", "number": 3}
    assert (foreign["event"], foreign["exception"], foreign["run_id"]) == (
        f"failed: {safe}",
        f"ValueError: {safe}",
        "r1",
    )


def test_a_log_that_cannot_be_written_stops_nothing(monkeypatch):
    class FullDisk(io.StringIO):
        attempts = 0

        def write(self, _):
            self.attempts += 1
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(sys, "stderr", disk := FullDisk())
    start_logging()

    for level in ("info", "warning", "error"):
        getattr(structlog.get_logger(), level)("progress")

    assert disk.attempts == 3
