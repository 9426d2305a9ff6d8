"""Keeping credentials out of traces, reports and logs."""

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote, urlsplit

from pydantic import JsonValue

from harness.core.package_settings import package_secrets, package_settings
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
_SHORTEST_IN_BASE64 = 8


def spellings(secret: str) -> set[str]:
    """The secret as it stands, in a URL, in JSON and in base64."""
    plain = {secret, unquote(secret)}
    raw = set(map(os.fsencode, plain))
    in_urls = {form for each in raw for form in (quote(each), quote(each, safe=""), quote_plus(each))}
    in_base64 = {form for each in raw for form in _in_base64(each) if len(form) >= _SHORTEST_IN_BASE64}
    url_safe = {form.replace("+", "-").replace("/", "_") for form in in_base64}
    in_json = {json.dumps(each)[1:-1] for each in plain}
    return {form.replace("\n", "") for form in plain | in_urls | in_json | in_base64 | url_safe} - {""}


def _in_base64(secret: bytes) -> Iterator[str]:
    """The secret alone, and at each of base64's three alignments, less the letters that depend on the text around."""
    yield base64.b64encode(secret).decode()
    for lead in range(3):
        encoded = base64.b64encode(bytes(lead) + secret).decode()
        yield encoded[(lead * 4 + 2) // 3 : (lead + len(secret)) * 4 // 3]


class Redactor:
    def __init__(self, secrets: Iterable[str] = (), *, shortest: int = SHORTEST_SECRET) -> None:
        forms = {form for secret in secrets if len(secret) >= shortest for form in spellings(secret)}
        self._forms = sorted((form for form in forms if len(form) >= shortest), key=lambda form: (-len(form), form))

    @classmethod
    def of(cls, settings: Settings) -> "Redactor":
        secrets = [settings.api_key.get_secret_value()] if settings.api_key else []
        for url in (settings.postgres_url, settings.clickhouse_url):
            if url and (password := urlsplit(url.get_secret_value()).password):
                secrets.append(password)
        indexes = package_settings() | {"conda_channel": settings.conda_channel.get_secret_value()}
        secrets += [text for each in package_secrets(indexes) for text in each.texts]
        return cls(secrets)

    def __call__(self, text: str) -> str:
        for form in self._forms_in(text):
            text = re.sub("\n?".join(map(re.escape, form)), MASK, text)
        return CREDENTIAL.sub(MASK, text)

    def find(self, text: str) -> set[str]:
        return {*self._forms_in(text), *CREDENTIAL.findall(text)}

    def _forms_in(self, text: str) -> list[str]:
        """The spellings of secrets that the text holds, even across lines, since some programs wrap their output."""
        unwrapped = text.replace("\n", "")
        return [form for form in self._forms if form in unwrapped]

    def within(self, value: JsonValue) -> JsonValue:
        """The value with every text in it redacted."""
        if isinstance(value, dict):
            return {key: self.within(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.within(inner) for inner in value]
        return self(value) if isinstance(value, str) else value
