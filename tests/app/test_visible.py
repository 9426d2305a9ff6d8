import random
import re

import pytest
from markdown_it import MarkdownIt

from app.round.conversation import base_asked_for
from app.round.visible import visible

TAGS = "".join(chr(0xE0000 + ord(letter)) for letter in "SECRET")

HIDDEN = [
    "a <!-- SECRET --> b",
    "<!--\nSECRET\n\nSECRET\n-->",
    "<!-- SECRET",
    "<div>\n<!-- x\n\nSECRET\n\n```\nSECRET\n```",
    "<div>\n`<!-- SECRET -->`\n</div>",
    "a \\`<!-- SECRET -->` b",
    "a <!-- `SECRET` --> b",
    "\u200b```\n<!-- SECRET -->\n\u200b```",
    "[//]: # (SECRET)",
    "[a]: /x\n[a]: /y 'SECRET'",
    "> - [//]: # (SECRET)",
    "![SECRET](a.png)",
    '[a](b "SECRET")',
    "[](SECRET)",
    '<img alt="a > SECRET" src=x>',
    "a <b SECRET> c",
    "a <?SECRET?> b <![CDATA[SECRET]]> <!DOCTYPE SECRET>",
    "```sql SECRET\nSELECT 1\n```",
    "| a | b |\n|---|---|\n| 1 | 2 | SECRET |",
    "| a | b | c |\n|---|---|---|\n| ` | <!-- SECRET --> | ` |",
    "[^1]: the SECRET words",
    f"a{TAGS}b",
]
SHOWN = [
    "SELECT a * b, __init__ FROM t WHERE a < 3 AND b > 4\n    indented",
    "Use `<!-- this -->` or ``a ` <!-- b -->``.",
    "```html\n<!-- kept -->\n<a href='x'>\n```",
    "    <!-- code -->",
    "An open <!-- is only text.",
    '  File "a.py", line 1, in <module>'.strip(),
    "1. [a link](https://example.com/x)\n2. caf\u00e9 &amp; \u65e5\u672c\n\n> quoted\n\n---",
    "| a | b |\n|---|---|\n| 1 | `x \\| y` |",
]


@pytest.mark.parametrize("text", HIDDEN)
def test_what_github_hides_is_removed(text):
    kept = visible(f"Before\r\n\r\n{text}")

    assert kept.startswith("Before") and "SECRET" not in kept and kept.isascii()


@pytest.mark.parametrize("text", SHOWN)
def test_what_github_shows_is_kept(text):
    assert visible(f"Before\n\n{text}") == f"Before\n\n{text}"


def test_invisible_characters_go_also_from_code_and_as_entities():
    assert visible("\ufeffa\u200b\u202e\u00ad\ufe0f\u3164\x1b&#x200b;&#xE0041;b `c\u2060d`") == "ab `cd`"


def test_no_mixture_keeps_a_word_that_a_renderer_puts_into_a_comment():
    pieces = ["<!--", "-->", "`", "```", "\n", "\n\n", "    ", "> ", "- ", "\\", "<div>", " "]
    generator, render, hidden = random.Random(1), MarkdownIt("commonmark").render, 0
    for _ in range(1500):
        text = "".join(generator.choice([*pieces, f" w{number}w "]) for number in range(14))
        comments = re.findall(r"<!--(?:-?>|.*?(?:-->|$))", render(text), re.DOTALL)
        words = re.findall(r"w\d+w", " ".join(comments))
        hidden += len(words)
        assert not [word for word in words if word in visible(text)], text
    assert hidden > 100


@pytest.mark.parametrize(
    ("text", "base"),
    [
        ("Wrong.\n\nBase: `release/1.2`", "release/1.2"),
        ("base branch: release.", "release"),
        ("/querywright base v2", "v2"),
        ("Base: PostgreSQL 15", None),
        ("> Base: quoted\n\n```\nbase: code\n```", None),
    ],
)
def test_a_line_of_its_own_names_the_base(text, base):
    assert base_asked_for([text]) == base
