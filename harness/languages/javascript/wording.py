"""JavaScript without what only people read: messages and log lines."""

import re
from collections.abc import Iterator, Mapping, Sequence

from tree_sitter import Node

from harness.languages.cutting import is_prose
from harness.languages.javascript.literals import literal_text
from harness.languages.javascript.outline import outline
from harness.languages.javascript.syntax import (
    FUNCTIONS,
    STRINGS,
    ancestors,
    arguments,
    callee,
    children,
    descendants,
    field,
    last_name,
    string_parts,
    tag_of,
    text_of,
)
from harness.languages.sql_texts import looks_like_sql

_LOGS = re.compile(
    r"(?:\w+\.)*(?:(?:console|[#_]?\w*[lL]ogger|log)\??\.(?:log|trace|debug|verbose|info|warn|error|fatal)"
    # Telemetry.
    r"|Sentry\.(?:capture\w+|addBreadcrumb|set(?:User|Tags?|Extras?|Context))|posthog\??\.(?:capture|identify)"
    r"|(?:statsd|metrics)\??\.(?:increment|decrement|timing|gauge|histogram|distribution|count)"
    r"|span\??\.(?:setAttributes?|addEvent|setStatus|recordException|end))"
)
# What these are given may be stored, looked for among stored rows, or be a piece of SQL.
_USES_THE_TEXT = re.compile(
    r"(?i)\w*(?:where|having|filter|sql|raw|unsafe|query|exec|orderBy|insert|update|upsert|split|replace|match)\w*"
    r"|values|set|save|create|createMany|find\w*|eq|ne|\w*like|inArray|includes|has|indexOf|\w+sWith|test|default(?:To)?"
)
_MAY_QUERY = re.compile(r"\b(?:await|then|async)\b")
_ONLY_FORMATS = re.compile(r"String|JSON\.stringify|(?:util\.)?inspect")
_IS_ALWAYS_THERE = re.compile(r"this|process(?:\.env)?|e|err|error|JSON|util")


class Wording:
    """Takes the wording out of some nodes. `apart` is what `outline` leaves out or replaces in any case."""

    def __init__(self, nodes: Sequence[Node], apart: Mapping[Node, Node | None] | None = None) -> None:
        self.texts: set[str] = set()
        """Those of the wording that other code might compare with."""
        self._apart, self.left_out = dict(apart or {}), dict[Node, None]()
        # What a message inserts is still evaluated.
        inserted = [part for node in nodes for part in self._take_out(node)]
        instead = self._apart | self.left_out
        self.rest = " ".join(filter(None, (outline(node, instead) for node in (*nodes, *inserted))))

    def _take_out(self, node: Node) -> Iterator[Node]:
        if node in self._apart:
            yield from self._take_out(kept) if (kept := self._apart[node]) else ()
        elif only_logs(node) or node.type == "jsx_text":
            self.left_out[node] = None
        elif node.type in STRINGS and self._is_wording(node):
            self.left_out[node] = None
            yield from (part for part in string_parts(node) if isinstance(part, Node))
        else:
            yield from (part for child in children(node) for part in self._take_out(child))

    def _is_wording(self, string: Node) -> bool:
        text, around = literal_text(string, " "), list(_within_its_statement(string))
        if tag_of(string) or looks_like_sql(text) or any(map(_uses_the_text, around)):
            return False
        call = next((each for each in around if each.type in ("call_expression", "new_expression", *FUNCTIONS)), None)
        if call and _LOGS.fullmatch(text_of(callee(call))):
            return True
        # A single word may be a code that a caller acts on.
        is_thrown = call and call.parent and call.parent.type == "throw_statement" and " " in text.strip()
        if string in (field(string.parent, "key"), _case_of(string)) or not (is_thrown or is_prose(text)):
            return False
        self.texts.update(part for part in string_parts(string) if isinstance(part, str) and " " in part.strip())
        return True


def _case_of(node: Node) -> Node | None:
    return field(node.parent, "value") if node.parent and node.parent.type == "switch_case" else None


def _within_its_statement(node: Node) -> Iterator[Node]:
    for each in ancestors(node):
        if each.type == "statement_block":
            return
        yield each


def _uses_the_text(node: Node) -> bool:
    if node.type == "arguments":
        return bool(node.parent and _USES_THE_TEXT.fullmatch(last_name(callee(node.parent))))
    is_comparison = node.type == "binary_expression" and text_of(field(node, "operator")) not in ("+", "||", "??", "&&")
    is_inserted_into_sql = node.type == "template_string" and (tag_of(node) or looks_like_sql(literal_text(node)))
    return bool(is_comparison or is_inserted_into_sql) or node.type in ("subscript_expression", "import_statement")


def only_logs(statement: Node) -> bool:
    """With arguments that can neither do anything nor fail, as reading a field of a missing row would."""
    call = children(statement)[0] if statement.type == "expression_statement" else None
    if call and text_of(callee(call)) == "Sentry.init":  # Its callbacks only decide what is reported.
        return not _MAY_QUERY.search(text_of(call))
    if not (call and call.type == "call_expression" and _LOGS.fullmatch(text_of(callee(call)))):
        return False
    return all(_is_idle(node) for given in arguments(call) for node in descendants(given))


def _is_idle(node: Node) -> bool:
    if node.type == "call_expression":
        return bool(_ONLY_FORMATS.fullmatch(text_of(callee(node))))
    if node.type in ("member_expression", "subscript_expression"):
        is_optional = any(each.type == "optional_chain" for each in node.children)
        return is_optional or bool(_IS_ALWAYS_THERE.fullmatch(text_of(field(node, "object"))))
    return not re.search("assignment|update|await|yield|new", node.type) and not text_of(node).startswith("delete ")
