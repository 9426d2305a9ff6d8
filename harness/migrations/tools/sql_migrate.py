"""sql-migrate keeps both directions in one file. Each runs in a transaction unless its marker opts out."""

import re

from harness.migrations.files import File
from harness.migrations.sending import Section, one_by_one, only, sections, sent_as
from harness.migrations.tool import Clue, Tool
from harness.sql.files import SqlFile

_DIRECTION = re.compile(r"(?im)^[ \t]*--[ \t]*\+migrate[ \t]+(?:(?P<up>up)|down)\b")
_HOW = "sql-migrate runs a section in one transaction unless its marker says `notransaction`"


class SqlMigrate(Tool):
    name = "sql-migrate"
    clue = Clue.CONTENT
    directive = re.compile(r"--\s*\+migrate\b")

    def claims(self, file: File) -> bool:
        return file.is_sql and bool(_DIRECTION.search(file.text))

    def up(self, file: File) -> SqlFile:
        return _sent(file, sections(file.text, _DIRECTION, up=True))

    def down(self, file: File) -> SqlFile | None:
        return _sent(file, sections(file.text, _DIRECTION, up=False))


def _sent(file: File, own: list[Section]) -> SqlFile:
    wrapped = not any("notransaction" in section.marker.split() for section in own)
    statements = one_by_one((each for section in own for each in section.statements), transaction=wrapped)
    return sent_as(file, statements, _HOW, only(own, file))


TOOL = SqlMigrate()
