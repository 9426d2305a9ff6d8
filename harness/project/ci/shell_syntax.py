"""Parses a shell script with tree-sitter's bash grammar, into blocks, pipelines and words.

The grammar finds blocks, quotes and variables reliably. It is less reliable about what belongs together: a redirection
takes in the commands before it, and a long pipeline the next line. So within a block we group its tokens ourselves.
It also loses lines of a here-document, such as a first one that starts with a backslash. So each is rewritten as a
here-string, which has the further use that its command can be wrapped and passed on like any other.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from harness.project.effort import TooMuchToRead, spend, spend_on_matching

if TYPE_CHECKING:
    from tree_sitter import Node

Word = list["str | Expansion"]
"""The text as it was typed, with its quotes, cut around its variables."""

_BLOCKS = set(
    "if_statement case_statement for_statement c_style_for_statement while_statement function_definition "
    "compound_statement subshell".split()
)
_WORDS = set(
    "word string raw_string ansi_c_string translated_string concatenation simple_expansion expansion "
    "command_substitution process_substitution arithmetic_expansion brace_expression".split()
)
_KEYWORDS = set("if then elif else fi for in while until do done case esac function ( ) { } ;; ;& ;;&".split())
_HERE_DOCUMENT = re.compile(
    r"""(?<!<)<<(?P<strips_tabs>-?)[ \t]*+(?P<delimiter>(?>(?:'[^'\n]*'|"[^"\n]*"|[^\s;&|<>()'"])+))"""
    r"""(?P<rest>(?>(?:[ \t]\#[^\n]*|'[^']*'|"(?:\\.|[^"\\])*+"|\\.|[^\n])*))""",
    re.DOTALL,
)
_CHUNK = 64


@dataclass(frozen=True)
class Expansion:
    """`$name`, or `${name[index]<operator><operand>}`."""

    typed: str
    name: str
    index: str
    operator: str
    operand: Word


@dataclass
class Pipeline:
    """One command, or several with `|` as a word between them."""

    operator: str = ""
    """`&&` or `||`, if it depends on the pipeline before it."""
    words: list[Word] = field(default_factory=list)
    blocks: list["ShellBlock"] = field(default_factory=list)


@dataclass
class Clause:
    """What stands between one keyword of a block and the next, such as `then` and `else`."""

    keyword: str
    pipelines: list[Pipeline] = field(default_factory=list)

    @property
    def words(self) -> list[Word]:
        return [word for pipeline in self.pipelines for word in pipeline.words]


@dataclass(frozen=True)
class ShellBlock:
    kind: str
    """The grammar's name for it, such as `if_statement`."""
    clauses: list[Clause]


def parse(script: str) -> ShellBlock:
    """Of a script with a syntax error, this gives the parts that can be read."""
    script, position = script + "\n", 0
    tree = _tree(script)
    while marker := _HERE_DOCUMENT.search(script, position):
        spend(len(marker["rest"]))
        position = marker.start() + len("<<")
        node = tree.descendant_for_byte_range(*marker.span("delimiter"))
        if node and node.type == "heredoc_start":
            script = _with_here_string(script, marker)
            tree = _tree(script)
    return _block(tree, script)


def unquote(word: str) -> str:
    if not re.search(r"""['"\\\s]""", word):
        return word
    spend_on_matching(word)
    with suppress(ValueError):
        return " ".join(shlex.split(word))
    return word


def _tree(script: str) -> "Node":
    import tree_sitter
    import tree_sitter_bash

    # After a syntax error, the parser's time and memory grow with the square of the number of pipes.
    spend(len(script) + 50 * script.replace("||", "").count("|") ** 2)
    # With one byte for each character, the tree's offsets are offsets in the script.
    source = script.encode("ascii", "replace")
    # The grammar refuses `<<<` after another redirection. It takes `&>>` anywhere, and that has the same length.
    source = source.replace(b"<<<", b"&>>")

    def read(offset: int, _: object) -> bytes:
        """Counts what the parser reads again, too. No error can be raised through it, so its input ends instead."""
        with suppress(TooMuchToRead):
            spend(5 * _CHUNK, items=0)
            return source[offset : offset + _CHUNK]
        return b""

    tree = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language())).parse(read)
    spend()
    return tree.root_node


def _block(node: "Node", script: str) -> ShellBlock:
    clauses, pipeline, end = [Clause("")], Pipeline(), None
    for token, in_test in _tokens(node):
        start = _start(token, script)
        gap = " " if end is None else script[end:start].replace("\\\n", "")
        is_keyword = token.type in _KEYWORDS and not in_test
        is_operator = token.type in ("&&", "||", ";", "&") and not in_test
        ends_line = "\n" in gap and not in_test and pipeline.words[-1:] != [["|"]]
        if (is_keyword or is_operator or ends_line) and (pipeline.words or pipeline.blocks):
            clauses[-1].pipelines.append(pipeline)
            pipeline = Pipeline()
        if is_keyword:
            clauses.append(Clause(token.type))
        elif is_operator:
            pipeline.operator = token.type if token.type in ("&&", "||") else ""
        elif _is_block(token):
            pipeline.blocks.append(_block(token, script))
        elif gap or not pipeline.words or token.type == "|" or pipeline.words[-1] in (["|"], ["<<<"]):
            pipeline.words.append(_word(token, script))
        else:
            pipeline.words[-1] += _word(token, script)
        end = token.end_byte
    clauses[-1].pipelines += [pipeline] if pipeline.words or pipeline.blocks else []
    return ShellBlock(node.type, clauses)


def _tokens(block: "Node") -> Iterator[tuple["Node", bool]]:
    """The words, operators and inner blocks in their order, and whether each is in a test, where `&&` is a word."""
    waiting = [(child, False) for child in reversed(block.children)]
    while waiting:
        spend()
        node, in_test = waiting.pop()
        if node.type == "comment" or node.is_missing:
            continue
        if node.type in _WORDS or _is_block(node) or not node.children:
            yield node, in_test and node.type not in ("[", "[[")
        else:
            waiting += [(child, in_test or node.type == "test_command") for child in reversed(node.children)]


def _is_block(node: "Node") -> bool:
    return node.type in _BLOCKS or (node.type == "variable_assignment" and node.children[-1].type == "array")


def _start(node: "Node", script: str) -> int:
    """The grammar counts the white space before some words as a part of them."""
    return node.end_byte - len(script[node.start_byte : node.end_byte].lstrip())


def _word(node: "Node", script: str) -> Word:
    spend(node.end_byte - node.start_byte)
    position = _start(node, script)
    typed = script[position : node.end_byte]
    if typed == "$(pwd)":
        return [Expansion(typed, "PWD", "", "", [])]
    if node.type in ("simple_expansion", "expansion") and len(node.children) > 1:
        name, *rest = node.children[1 : -1 if node.type == "expansion" else None] or [node]
        variable, _, index = script[name.start_byte : name.end_byte].removesuffix("]").partition("[")
        operand = [part for child in rest[1:] for part in _word(child, script)]
        return [Expansion(typed, variable, index, rest[0].type if rest else "", operand)]
    word: Word = []
    for child in node.children:
        word += [script[position : _start(child, script)], *_word(child, script)]
        position = child.end_byte
    word.append(script[position : node.end_byte])
    joins_lines = node.type == "string"
    return [part.replace("\\\n", "") if joins_lines and isinstance(part, str) else part for part in word if part]


def _with_here_string(script: str, marker: re.Match[str]) -> str:
    """The script with the here-document that starts at this marker rewritten as `<<<` and one quoted word."""
    rest, after = marker["rest"], script[marker.end("rest") + 1 :]
    lines = after.split("\n")
    plain = [line.lstrip("\t") for line in lines] if marker["strips_tabs"] else lines
    end = [*plain, delimiter := unquote(marker["delimiter"])].index(delimiter)
    text = "\n".join(plain[:end])
    if delimiter != marker["delimiter"]:
        quoted = shlex.quote(text)
    else:
        escapes = {'"': r"\"", r"\"": r"\\\""}
        quoted = '"' + re.sub(r'\$\([^()]*\)|\\.|"', lambda match: escapes.get(match[0], match[0]), text) + '"'
    before = script[: marker.start()]
    space = "" if before[-1:].isdigit() else " "
    return "\n".join([f"{before}{space}<<< {quoted}{rest}", *lines[end + 1 :]])
