"""Django's migrations are classes, which `manage.py migrate` orders, wraps in transactions and applies."""

import ast
import itertools
import re
from collections.abc import Sequence

from harness.migrations.files import File
from harness.migrations.tool import FOLDER_OF_MIGRATIONS, Clue, Tool, Undo

_CLASS = re.compile(r"(?m)^class Migration\(")


class Django(Tool):
    name = "Django"
    clue = Clue.CONTENT
    table = "django_migrations"
    command = re.compile(r"(?:\S*manage\.py|django(?:-admin)?) migrate\b(?!.*--check)")

    def claims(self, file: File) -> bool:
        """MIGRATION_MODULES can put them into any package."""
        if file.path.suffix != ".py" or file.name.startswith(("_", "~")):
            return False
        is_likely = file.name[0].isdigit() or FOLDER_OF_MIGRATIONS.fullmatch(file.path.parent.name)
        return bool(is_likely and _CLASS.search(file.text))

    def runs_code(self, file: File) -> bool:
        return bool(re.search(r"\bRunPython\b", file.text))

    def undo(self, command: str, files: Sequence[File]) -> Undo | None:
        """Django works out its own way back, except for the SQL that it is given."""
        return Undo(obstacle="its reverse SQL is not run") if any(map(_gives_reverse_sql, files)) else None

    def keeps_records_in(self, table: str) -> bool:
        """After migrating, it also brings its content types and permissions up to date."""
        return table.startswith(("django_", "auth_permission"))


def _gives_reverse_sql(file: File) -> bool:
    try:
        module = ast.parse(file.text)
    except SyntaxError:
        return "RunSQL" in file.text
    for node in ast.walk(module):
        if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("RunSQL"):
            given = itertools.chain(node.args[1:2], (each.value for each in node.keywords if each.arg == "reverse_sql"))
            if any(not ast.unparse(each).endswith("noop") for each in given):
                return True
    return False


TOOL = Django()
