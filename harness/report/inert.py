"""Makes untrusted text stay text on GitHub: no markup, mention, closing reference, link or image."""

import re

from harness.core.text import squeeze

# Controls, lone surrogates, and the characters that reorder a line on screen.
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")
# GitHub finds mentions and references after it has undone escapes. Only code spans are exempt.
_CODE_SPAN_OR_WORD = re.compile(r"(?<!`)`([^`]+)`(?!`)|([^\s`]+)")
_ACTIVE = re.compile(r"@\w|#\d|gh-\d|://|www\.|/(?:issues|pull)/\d|:[a-z_+-]+:", re.IGNORECASE)
_MARKUP = re.compile(r"[\\*\[\]<>&|~$`]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d*)([#=+:-]|(?<=\d)[.)](?= |$))")
_REFERENCE_IN_PLAIN_TEXT = re.compile(r"@(?=\w)|(?:#|gh-|/issues/|/pull/)(?=\d)", re.IGNORECASE)
_CI_DIRECTIVE = re.compile(r"\[((?:skip|no) (?:ci|actions)|(?:ci|actions) skip)\]", re.IGNORECASE)


def without_controls(value: str) -> str:
    """For prose, which keeps its line ends and joiners. `tables.printable` spells out a value's every odd character."""
    return _UNPRINTABLE.sub("\ufffd", value)


def code(value: str, *, in_table: bool = False) -> str:
    """One line, as a code span."""
    line = without_controls(squeeze(value))
    if not line:
        return ""
    ticks = _backticks(line, least=1)
    padding = " " if "`" in line else ""
    span = f"{ticks}{padding}{line}{padding}{ticks}"
    return span.replace("|", r"\|") if in_table else span


def text(value: str, *, in_table: bool = False) -> str:
    """One line of prose. Its own simple code spans are kept."""
    line, pieces, position = without_controls(squeeze(value)), [""], 0
    for match in _CODE_SPAN_OR_WORD.finditer(line):
        pieces.append(_escaped(line[position : match.start()]))
        position = match.end()
        if match[1] or _ACTIVE.search(match[2]):
            # Touching backticks would be read as one longer delimiter.
            touching = (pieces[-1] or pieces[-2]).endswith("`")
            pieces.append(" " * touching + (code(match[1] or match[2], in_table=in_table) or " "))
        else:
            pieces.append(_escaped(match[2]))
    return _BLOCK_START.sub(r"\1\\\2", "".join([*pieces, _escaped(line[position:])]).strip())


def quotation(value: str) -> str:
    """Several lines of prose, as a block quote. Plain bullets are kept."""
    lines = (line.strip() for line in value.strip().splitlines())
    quoted = (f"> - {text(line[2:])}" if line.startswith(("- ", "* ")) else f"> {text(line)}" for line in lines)
    return "\n".join(line.rstrip() for line in quoted)


def block(value: str, language: str = "") -> str:
    """A fenced block that nothing inside can close. It must start a line."""
    content = without_controls(value).replace("\r\n", "\n").replace("\r", "\n").strip("\n")
    fence = _backticks(content, least=3)
    return f"{fence}{language}\n{content}\n{fence}"


def plain(value: str) -> str:
    """One line for a commit message or a title, which have no escapes, so references are broken with a space."""
    line = _CI_DIRECTIVE.sub(r"(\1)", without_controls(squeeze(value)))
    return _REFERENCE_IN_PLAIN_TEXT.sub(r"\g<0> ", line)


def _escaped(value: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", value)


def _backticks(content: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", content)), default=0))
