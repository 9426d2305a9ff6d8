"""Markdown without what GitHub hides from its reader. Whoever approves a text has only seen the rest."""

import html
import re
import unicodedata
from itertools import groupby

from markdown_it import MarkdownIt
from markdown_it.token import Token

_PARSER = MarkdownIt("commonmark").enable("table").disable("inline")
# Characters that draw nothing, although Unicode files them under marks or letters.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff]")
_UNDRAWN_CATEGORIES = ("Cc", "Cf", "Co", "Cs")

_QUOTED = r"""(?:"[^"]*+"|'[^']*+')"""
_HTML = (
    r"<!--(?:-?>|.*?-->)|<\?.*?\?>|<!\[CDATA\[.*?\]\]>|<![A-Za-z][^>]*+>"
    rf"|(?P<tag></?[A-Za-z][A-Za-z0-9-]*+)(?:\s++[A-Za-z_:][\w.:-]*+(?:\s*+=\s*+(?:{_QUOTED}|[^\s<>]++))?)++\s*+/?>"
    r"|(?P<entity>&#?\w++;)"
)
# The leftmost wins, as in Markdown: a comment inside a code span is shown, and a code span inside a comment is not.
_IN_PROSE = re.compile(
    rf"(?P<shown>\\.|(?P<ticks>`++)(?:.+?(?<!`)(?P=ticks)(?!`))?)|{_HTML}"
    r"|(?P<image>!\[(?:[^\[\]]|\[[^\[\]]*+\])*+\])(?=[(\[])"
    rf"|(?P<target>(?<=\])\(\s*+[^\s()]*+)\s++(?:{_QUOTED}|\([^()]*+\))\s*+\)"
    r"|(?<!\])\[\s*+\]\([^()]*+\)",
    re.DOTALL,
)
_IN_HTML = re.compile(_HTML, re.DOTALL)
_FENCE_WORDS = re.compile(r"([`~]{3,}\s*[\w+#-]{0,20}).*")
_FOOTNOTE = re.compile(r"\s*(\[\^[^\]]+\]):")


def visible_line(text: str) -> str:
    """The text without its invisible characters. That is enough for a title, which has no markup."""
    drawn = (c for c in _BLANK.sub("", text) if c in "\n\t" or unicodedata.category(c) not in _UNDRAWN_CATEGORIES)
    return "".join(drawn)


def visible(markdown: str) -> str:
    source = markdown.replace("\r\n", "\n").replace("\r", "\n").removeprefix("\ufeff")
    lines, pieces, columns = source.split("\n"), [], 0
    blocks = _blocks(source, len(lines))
    for _, numbers in groupby(range(len(lines)), key=lambda number: id(blocks[number])):
        first, *rest = numbers
        block, text = blocks[first], "\n".join(lines[number] for number in (first, *rest))
        match block.type if block else None:
            case None:  # Blank lines, rules, and the definitions of links, which are a common way to write a comment.
                pieces += [line for line in text.split("\n") if not any(map(str.isalnum, line))]
            case "code_block":
                pieces.append(text)
            case "fence":
                pieces.append(_FENCE_WORDS.sub(r"\1", text, count=1))
            case "html_block":
                shown, unclosed, _ = _IN_HTML.sub(_shown, text).partition("<!--")
                pieces.append(shown)
                if unclosed:  # The browser hides all that follows.
                    break
            case "tr_open":
                cells = re.split(r"(?<!\\)\|", text.strip().removeprefix("|").removesuffix("|"))
                columns = len(cells) if block and block.meta.get("heads") else columns
                pieces.append(f"|{'|'.join(_IN_PROSE.sub(_shown, cell) for cell in cells[:columns])}|")
            case _ if (footnote := _FOOTNOTE.match(text)) and source.count(footnote[1]) == 1:
                pass
            case _:
                pieces.append(_IN_PROSE.sub(_shown, text))
    return visible_line("\n".join(pieces)).strip()


def own_lines(markdown: str) -> list[str]:
    """The lines that the author says themselves, as opposed to quoting them or showing them as code."""
    tokens = _PARSER.parse(markdown)
    return [
        line for token in tokens if token.type == "inline" and token.level == 1 for line in token.content.split("\n")
    ]


def _blocks(source: str, count: int) -> list[Token | None]:
    """For each line, the block that it belongs to."""
    blocks: list[Token | None] = [None] * count
    tokens = _PARSER.parse(source)
    for before, token in zip([None, *tokens], tokens, strict=False):
        token.meta["heads"] = bool(before and before.type == "thead_open")
        if token.map and token.type in ("fence", "code_block", "html_block", "tr_open", "inline"):
            for number in range(*token.map):
                blocks[number] = blocks[number] or token
    return blocks


def _shown(match: re.Match[str]) -> str:
    found = match.groupdict()
    if found["entity"]:
        return match[0] if visible_line(html.unescape(match[0])) else ""
    endings = {"shown": "", "tag": ">", "target": ")"}
    kept = next((found[name] + ending for name, ending in endings.items() if found.get(name)), "")
    return "![image]" if found.get("image") else kept
