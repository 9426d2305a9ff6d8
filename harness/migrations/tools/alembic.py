"""Alembic's revisions are modules that name their parents. Flask-Migrate runs the same files through `flask db`."""

import graphlib
import posixpath
import re
import shlex
from collections.abc import Sequence

from harness.migrations.files import File, ProjectFiles
from harness.migrations.tool import FOLDER_OF_MIGRATIONS, Clue, Tool, Undo

_REVISION = re.compile(r"""(?m)^revision\b.*?=\s*["']([^"']+)""")
_PARENTS = re.compile(r"(?m)^down_revision\b[^=\n]*=\s*(\([^)]*\)|.*)")
_UPGRADE = re.compile(r"(?m)^(.*\b(?:alembic|db)\b.*?) upgrade\b.*")


class Alembic(Tool):
    name = "Alembic"
    clue = Clue.CONTENT
    table = "alembic_version"
    command = re.compile(r"\balembic\b.* upgrade\b|\bflask\b.* db upgrade\b")

    def claims(self, file: File) -> bool:
        """`version_locations` can put them anywhere."""
        if file.path.suffix != ".py":
            return False
        in_folder = any(map(FOLDER_OF_MIGRATIONS.fullmatch, file.path.parent.parts))
        is_likely = in_folder or re.match(r"[\da-f]*\d", file.name) or self.is_input(file)
        return bool(is_likely and _REVISION.search(file.text) and _PARENTS.search(file.text))

    def is_input(self, file: File) -> bool:
        """Its settings, and the code of its environment: the folder with the template for new revisions."""
        if not (file.is_sql or file.path.suffix == ".py"):
            return file.name == "alembic.ini"
        return any(part.startswith("alembic") for part in file.path.parent.parts) or any(file.above("script.py.mako"))

    def ordered(self, files: Sequence[File]) -> list[File]:
        revisions = {self.recorded_as(file): file for file in files}
        parents = {name: [each for each in _parents(file) if each in revisions] for name, file in revisions.items()}
        try:
            chain = [revisions[name] for name in graphlib.TopologicalSorter(parents).static_order()]
        except graphlib.CycleError:
            chain = []
        # With a cycle or a repeated revision there is no order, as Alembic will say when it is run.
        return chain if len(chain) == len(files) else list(files)

    def command_in(self, project: ProjectFiles) -> str | None:
        for path in project.matching(r"alembic\.ini"):
            folder = posixpath.dirname(path)
            if not project.ini(path).has_option("alembic", "script_location"):
                if "current_app" in project.text(posixpath.join(folder, "env.py")):
                    return "flask db upgrade" + ("" if folder == "migrations" else f" -d {shlex.quote(folder or '.')}")
                continue
            location = project.ini(path).get("alembic", "script_location")
            if not folder or project.has(f"{location}/env.py"):
                return f"alembic {f'-c {shlex.quote(path)} ' if folder else ''}upgrade head"
            return f"(cd {shlex.quote(folder)} && alembic upgrade head)"
        tools = project.toml("pyproject.toml").get("tool")
        return "alembic upgrade head" if isinstance(tools, dict) and tools.get("alembic") else None

    def recorded_as(self, file: File) -> str:
        revision = _REVISION.search(file.text)
        return revision[1] if revision else file.path.stem

    def runs_code(self, file: File) -> bool:
        return "get_bind(" in file.text

    def undo(self, command: str, files: Sequence[File]) -> Undo | None:
        if not any(re.search(r"(?s)\bdef downgrade\b.*\bop\.", file.text) for file in files):
            return None
        if not (upgrade := _UPGRADE.search(command)):
            return Undo(obstacle="no command for its downgrade was found")
        folder = re.search(r""" (?:-d|--directory)[ =](?:'[^']*'|"[^"]*"|[^\s)]+)""", upgrade[0])
        closing = ")" * (upgrade[1].count("(") - upgrade[1].count(")"))
        return Undo(f"{upgrade[1]} downgrade{folder[0] if folder else ''} -- -{len(files)}{closing}")


def _parents(file: File) -> list[str]:
    assigned = _PARENTS.search(file.text)
    return re.findall(r"""["']([^"']+)["']""", assigned[1]) if assigned else []


TOOL = Alembic()
