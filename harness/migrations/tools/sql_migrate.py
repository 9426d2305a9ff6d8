"""sql-migrate keeps both directions in one file. Each runs in a transaction unless its marker opts out."""

import re

from harness.migrations.files import File
from harness.migrations.sending import Section, SectionedTool, one_by_one, only, sent_as
from harness.migrations.tool import Clue
from harness.sql.files import SqlFile

_DIRECTION = re.compile(r"(?im)^[ \t]*--[ \t]*\+migrate[ \t]+(?:(?P<up>up)|down)\b")
_HOW = "sql-migrate runs a section in one transaction unless its marker says `notransaction`"


class SqlMigrate(SectionedTool):
    name = "sql-migrate"
    clue = Clue.CONTENT
    marker = _DIRECTION
    directive = re.compile(r"--\s*\+migrate\b")

    def sent(self, file: File, own: list[Section]) -> SqlFile:
        wrapped = not any("notransaction" in section.marker.split() for section in own)
        statements = one_by_one((each for section in own for each in section.statements), transaction=wrapped)
        return sent_as(file, statements, _HOW, only(own, file))


TOOL = SqlMigrate()
