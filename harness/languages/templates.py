"""Templates of pages and mail. Their tags can send queries and show rows, and the markup between them cannot.

Where the hooks follow the engine, a template counts as one function, whose statements are its tags.
"""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from harness.languages.fallback import other_file
from harness.languages.piece import Code, Piece, digest
from harness.languages.sql_texts import looks_like_sql
from harness.workspace.change import FileChange

FUNCTION = "<template>"
"""The name under which the hooks report a rendering."""

_ENGINES = r"(?:\.(?:j2|jinja2?|njk|twig|liquid|hbs|handlebars|mustache|ejs|erb|tmpl|tpl))"
_TEMPLATE = re.compile(rf"(?i)(?:\.x?html?[\w-]*|\.mjml|{_ENGINES})$|(?:^|/)templates/")
# In any other format, such as CSV or JSON, a program reads the text between the tags.
_FOR_PEOPLE = re.compile(rf"(?i)(?:\.(?:x?html?[\w-]*|mjml|txt){_ENGINES}?|(?:^|/)[^./]+{_ENGINES})$")
_TAG = re.compile(
    r"\{#.*?#\}|\{%-?\s*comment\b.*?endcomment\s*-?%\}"
    r"|(?P<code>\{\{.*?\}\}|\{%.*?%\}|<%.*?%>|\$\{.*?\}|^[ \t]*%[^\n]*)",
    re.DOTALL | re.MULTILINE,
)
_TEXT = r"""(?:"[^"]*"|'[^']*')"""
# A translated text, an address or the like, which reads no variable.
_READS_NOTHING = re.compile(
    r"(?:load\s.*|csrf_token|(?:end)?(?:blocktrans(?:late)?|trans|compress|spaceless)(?:\s+(?:trimmed|css|js))?"
    rf"|(?:trans(?:late)?|static|url|now)\s+{_TEXT}|(?:_|gettext|url_for)\((?:\s*(?:\w+=)?{_TEXT}\s*,?)+\))",
    re.DOTALL,
)
_TRANSLATED = re.compile(rf"\b(?:_|gettext)\(\s*{_TEXT}")
# The engines note no line for these, nor for the tags within a text that is translated or left as it is.
_UNNOTED = re.compile(r"(?:end\w*|else|elif|empty|plural\w*|block|macro|extends|import|from|load)\b")
_HOLDS_TEXT = re.compile(r"(?:blocktrans(?:late)?|verbatim|raw)\b|trans\b(?!\s+[\"'\w.]+$)|trans trimmed$")


@dataclass(frozen=True)
class _Tag:
    code: str
    lines: range
    is_noted: bool


def is_template(path: str) -> bool:
    return bool(_TEMPLATE.search(path))


def template_piece(file: FileChange, *, is_followed: bool) -> Piece:
    if "sql" in file.path.lower() or not _is_for_a_reader(file):
        return other_file(file)
    old, new = list(_tags(file.before)), list(_tags(file.after))
    before, after = (digest(text) if text else "" for text in (file.before, file.after))
    lines, old_lines = ([range(1, text.count("\n") + 2)] if text else [] for text in (file.after, file.before))
    piece = Piece(file.path, FUNCTION, "function", before, after, lines, old_lines, min(file.added_lines, default=None))
    if _FOR_PEOPLE.search(file.path) and [tag.code for tag in old] == [tag.code for tag in new]:
        # A mapped template still tells which tests may read its words.
        return replace(piece, unrelated="Only its markup or its words changed, and no tag that reads a value.")
    if not is_followed or (not _FOR_PEOPLE.search(file.path) and not (old or new)):
        return other_file(file)
    start = Code(file.path, range(1, 2), FUNCTION)
    if not file.after:
        return replace(piece, must_run_on_base=[start])
    edits = difflib.SequenceMatcher(None, [tag.code for tag in old], [tag.code for tag in new], False).get_opcodes()
    edited = [tag for how, _, _, first, last in edits if how != "equal" for tag in new[first:last]]
    changed = [Code(file.path, tag.lines, FUNCTION) for tag in edited if tag.is_noted]
    return replace(piece, must_run=list(dict.fromkeys([start, *changed])))


def _is_for_a_reader(file: FileChange) -> bool:
    """A template may as well build a statement. A page that holds a `<select>` does not."""
    is_markup = re.search(r"</\w+>", file.before + file.after)
    return bool(is_markup) or not (looks_like_sql(file.before) or looks_like_sql(file.after))


def _tags(source: str) -> Iterator[_Tag]:
    line, position, is_in_text = 1, 0, False
    for match in (each for each in _TAG.finditer(source) if each["code"]):
        line, position = line + source.count("\n", position, match.start()), match.start()
        code = " ".join(match["code"].strip("{}%<>-+ \t\n").split())
        is_statement = match["code"].startswith("{%")
        is_noted = match["code"].startswith("{") and not (is_in_text or (is_statement and _UNNOTED.match(code)))
        if is_statement:
            is_in_text = bool(_HOLDS_TEXT.match(code)) or (is_in_text and code.startswith("plural"))
        if not _READS_NOTHING.fullmatch(code):
            yield _Tag(_TRANSLATED.sub("_(", code), range(line, line + match["code"].count("\n") + 1), is_noted)
