"""Keeping credentials out of traces, reports and logs."""

import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from pydantic import JsonValue

from harness.core.settings import Settings

MASK = "[redacted]"

# Shapes that are credentials wherever they stand. GitHub's installation tokens have no fixed length.
CREDENTIAL = re.compile(
    r"\b(?:gh[pousr]_[A-Za-z0-9._-]{36,}"
    r"|github_pat_\w{40,}"
    r"|sk-(?:[a-z]+-)*[A-Za-z0-9_-]*[A-Z0-9][A-Za-z0-9_-]{30,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|xox[abprs]-[A-Za-z0-9-]{20,}"
    r"|[sr]k_live_[A-Za-z0-9]{20,}"
    r"|AIza[\w-]{35})"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/=\s]*-----END [A-Z ]*PRIVATE KEY-----)?"
)

# Masking a short value, such as the password "postgres", would garble ordinary text and reveal it anyway.
SHORTEST_SECRET = 10


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets = sorted({value for value in secrets if len(value) >= SHORTEST_SECRET}, key=len, reverse=True)

    @classmethod
    def of(cls, settings: Settings) -> "Redactor":
        secrets = [settings.api_key.get_secret_value()] if settings.api_key else []
        for url in (settings.postgres_url, settings.clickhouse_url):
            if url and (password := urlsplit(url.get_secret_value()).password):
                secrets += [password, unquote(password)]
        return cls(secrets)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return CREDENTIAL.sub(MASK, text)

    def find(self, text: str) -> set[str]:
        return {secret for secret in self._secrets if secret in text} | set(CREDENTIAL.findall(text))

    def within(self, value: JsonValue) -> JsonValue:
        """The value with every text in it redacted."""
        if isinstance(value, dict):
            return {key: self.within(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.within(inner) for inner in value]
        return self(value) if isinstance(value, str) else value
