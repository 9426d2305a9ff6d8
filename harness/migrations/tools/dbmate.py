"""dbmate keeps both directions in one file, and sends each section as one string."""

import re
from collections.abc import Sequence

from harness.migrations.files import File
from harness.migrations.sending import Section, as_one_string, only, sections, sent_as
from harness.migrations.tool import Clue, Tool, as_text
from harness.sql.files import SqlFile

_DIRECTION = re.compile(r"(?im)^[ \t]*--[ \t]*migrate:(?:(?P<up>up)|down)\b")
_HOW = (
    "dbmate sends a section as one string, whose statements share a transaction even with `transaction:false`. "
    "Such a statement needs that option and a section of its own"
)


class Dbmate(Tool):
    name = "dbmate"
    clue = Clue.CONTENT
    table = "schema_migrations"
    columns = "version varchar PRIMARY KEY"
    directive = re.compile(r"(?i)--\s*migrate:")

    def claims(self, file: File) -> bool:
        return file.is_sql and bool(_DIRECTION.search(file.text))

    def ordered(self, files: Sequence[File]) -> list[File]:
        return as_text(files)

    def up(self, file: File) -> SqlFile:
        return _sent(file, sections(file.text, _DIRECTION, up=True))

    def down(self, file: File) -> SqlFile | None:
        return _sent(file, sections(file.text, _DIRECTION, up=False)[::-1])


def _sent(file: File, own: list[Section]) -> SqlFile:
    statements = (
        statement
        for section in own
        for statement in as_one_string(
            section.statements, transaction="transaction:false" not in section.marker.split()
        )
    )
    return sent_as(file, statements, _HOW, only(own, file))


TOOL = Dbmate()
