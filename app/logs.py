"""The log of the App and the Action: one JSON object a line on standard error, without secrets."""

import json
import logging
import re
import sys
from contextlib import suppress
from urllib.parse import unquote

import structlog
from pydantic import Field
from structlog.typing import EventDict, Processor

from harness.core.secrets import MASK, Redactor
from harness.core.settings import EnvironmentSettings, Settings

_URL_PASSWORD = re.compile(r"(?P<lead>://[^\s:/@]*:|[?&]password=)(?P<password>(?<=:)[^\s/]+(?=@)|(?<==)[^\s&]+)")
# The App's signed JWT, and a token as git sends it: "x-access-token:" and the token, in base64.
_ENCODED_TOKEN = re.compile(r"\beyJ[\w-]+\.[\w-]+\.[\w-]+|\beC1hY2Nlc3MtdG9rZW46[\w+/=]+")


class _Secrets(EnvironmentSettings):
    """The secrets to keep out of the log, besides those in the harness's settings."""

    webhook_secret: str = ""
    redis_url: str = ""
    token: str = Field("", validation_alias="GITHUB_TOKEN")


def start_logging() -> None:
    """Configure structlog and the standard library. Each line carries what `structlog.contextvars` has bound."""
    steps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    render = _Renderer()
    structlog.configure(
        [*steps, render],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: _LogWriter(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(render, foreign_pre_chain=[*steps, structlog.stdlib.add_logger_name])
    )
    # Libraries stay at warnings: arq would log each job's arguments, which hold the text.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)


class _LogWriter(structlog.WriteLogger):
    def msg(self, message: str) -> None:
        with suppress(OSError):  # A log on a full disk, or one whose reader has gone, must not end a round.
            super().msg(message)

    info = warning = error = critical = msg


class _Renderer:
    def __init__(self) -> None:
        own = _Secrets.load()
        passwords = [match["password"] for match in _URL_PASSWORD.finditer(own.redis_url)]
        self._redact_own = Redactor([own.webhook_secret, own.token, *passwords, *map(unquote, passwords)])
        self._redact_harness = Redactor.of(Settings.load())

    def __call__(self, _logger: object, _method: str, fields: EventDict) -> str:
        first = {name: fields[name] for name in ("time", "level", "event")}
        return json.dumps({name: self._safe(value) for name, value in {**first, **fields}.items()})

    def _safe(self, value: object) -> object:
        """Takes secrets out of a value before it is quoted, since quoting would change their spelling."""
        if value is None or isinstance(value, int | float):
            return value
        text = self._redact_harness(self._redact_own(str(value)))
        return _URL_PASSWORD.sub(rf"\g<lead>{MASK}", _ENCODED_TOKEN.sub(MASK, text))
