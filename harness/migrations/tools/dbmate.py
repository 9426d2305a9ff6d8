"""dbmate keeps both directions in one file, and sends each section as one string."""

import re
from collections.abc import Sequence

from harness.migrations.files import File
from harness.migrations.sending import Section, SectionedTool, as_one_string, only, sent_as
from harness.migrations.tool import Clue, as_text
from harness.sql.files import SqlFile

_DIRECTION = re.compile(r"(?im)^[ \t]*--[ \t]*migrate:(?:(?P<up>up)|down)\b")
_HOW = (
    "dbmate sends a section as one string, whose statements share a transaction even with `transaction:false`. "
    "Such a statement needs that option and a section of its own"
)


class Dbmate(SectionedTool):
    name = "dbmate"
    clue = Clue.CONTENT
    marker = _DIRECTION
    table = "schema_migrations"
    columns = "version varchar PRIMARY KEY"
    directive = re.compile(r"(?i)--\s*migrate:")

    def ordered(self, files: Sequence[File]) -> list[File]:
        return as_text(files)

    def sent(self, file: File, own: list[Section]) -> SqlFile:
        statements = (
            statement
            for section in (own if own and own[0].goes_up else reversed(own))
            for statement in as_one_string(
                section.statements, transaction="transaction:false" not in section.marker.split()
            )
        )
        return sent_as(file, statements, _HOW, only(own, file))


TOOL = Dbmate()
