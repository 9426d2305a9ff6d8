"""Small text helpers that several layers share."""

import codecs
import re
from pathlib import Path

from harness.core.errors import QuerywrightError


def read_text(path: Path, limit_bytes: int) -> str:
    """Read a user's UTF-8 file, without its byte-order mark and with plain line ends."""
    try:
        with path.open("rb") as file:
            data = file.read(limit_bytes + 1)
    except OSError as error:
        raise QuerywrightError(f"Cannot read {path}: {error.strerror}.") from error
    return decode_text(data, str(path), limit_bytes)


def decode_text(data: bytes, path: str, limit_bytes: int) -> str:
    if len(data) > limit_bytes:
        raise QuerywrightError(f"{path} is larger than the limit of {limit_bytes:,} bytes.")
    try:
        text = codecs.decode(data, "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise QuerywrightError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from error
    if "\0" in text:
        raise QuerywrightError(f"{path} holds NUL bytes, so it is not UTF-8 text. Save the file as UTF-8.")
    return plain_line_ends(text)


def plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def clip(text: str, limit: int) -> str:
    """Keep the start and the end of a long text, and say how much is missing between them."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[len(text) - half :]}"


def tail(text: str, limit: int) -> str:
    """The end of a long text, from the start of a line or else of a word, with a mark for what is missing."""
    if len(text) <= limit:
        return text
    end = text[-limit:]
    start = re.search(r"\n", end[: limit // 2]) or re.search(r"\s", end[: limit // 2])
    return "…" + end[start.start() if start else 1 :]


def squeeze(text: str) -> str:
    """The text on one line, with single spaces."""
    return " ".join(text.split())


def lower_words(text: str) -> set[str]:
    """Its names and numbers, in lower case."""
    return set(re.findall(r"\w+", text.lower()))


def one_line(text: str, limit: int = 300) -> str:
    line = squeeze(text)
    return line if len(line) <= limit else line[: limit - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(names: list[str], most: int = 5, separator: str = ", ") -> str:
    rest = len(names) - most
    return separator.join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def choices_in(value: object) -> object:
    """A setting's list, given as one, as words between commas, or as `none`."""
    words = value.replace(",", " ").split() if isinstance(value, str) else value
    return [] if words == ["none"] else words
