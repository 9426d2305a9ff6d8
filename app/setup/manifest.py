"""What GitHub is asked to register."""

import ipaddress
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import HttpUrl, ValidationError

from harness.core.errors import QuerywrightError

_TEMPLATE = Path(__file__).with_name("manifest.json")
_NAME_CHARACTERS = 34


def template() -> dict[str, Any]:
    manifest: dict[str, Any] = json.loads(_TEMPLATE.read_text(encoding="utf-8"))
    return manifest


def manifest_for(name: str, webhook_url: str) -> dict[str, Any]:
    if not 0 < len(name.strip()) <= _NAME_CHARACTERS:
        raise QuerywrightError(f"GitHub takes 1 to {_NAME_CHARACTERS} characters for an App's name. Change --name.")
    manifest, hook = template(), _hook(webhook_url)
    manifest["hook_attributes"]["url"] = hook
    return {**manifest, "name": name.strip(), "url": hook.removesuffix("/webhook")}


def _hook(address: str) -> str:
    remedy = "Give the address at which GitHub reaches `querywright serve`, such as https://bot.example.com/webhook."
    try:
        url = HttpUrl(address)
    except ValidationError:
        raise QuerywrightError(f"{address} is not an HTTP address. {remedy}") from None
    if _is_this_machine(url.host or ""):
        raise QuerywrightError(f"GitHub cannot deliver to {url.host}. {remedy}")
    return f"{url}webhook" if url.path == "/" and not url.query else str(url)


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host.strip("[]"))
        return address.is_loopback or address.is_unspecified
    return host == "localhost"
