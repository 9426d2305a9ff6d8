"""What the rest of the repository says about a statement, learnt without a server."""

import functools
import re
from contextlib import suppress
from dataclasses import dataclass

from harness.analysis.queries import Query
from harness.core.records import Engine
from harness.languages.registry import is_program_or_sql
from harness.migrations.trees import migrations_of
from harness.project import Project
from harness.sql.statement import Sql
from harness.stages.prepare import Survey, survey
from harness.workspace.checkout import Checkout
from harness.workspace.git import GitError, split_paths

_CLICKHOUSE_TABLE = re.compile(
    r"""(?is)CREATE\s+(?:OR\s+REPLACE\s+)?(?:TABLE|MATERIALIZED\s+VIEW)\s+(?:IF\s+NOT\s+EXISTS\s+)?(?:\S+?\.)?["`]?(\w+)"""
    r"(?:(?!CREATE\s).)*?\bENGINE\s*=?\s*(\w+)"
)
_CLICKHOUSE_SYNTAX = re.compile(
    r"\{\w+: *[A-Z]|\b(?:FINAL|PREWHERE|count\(\)|to[A-Z]\w+\(|uniq\w*\(|(?:count|sum)If\()"
)


@dataclass(frozen=True)
class Repository:
    checkout: Checkout

    @functools.cached_property
    def survey(self) -> Survey:
        return survey(self.checkout)

    @functools.cached_property
    def replacing_tables(self) -> set[str]:
        return {table for table, engine in self._clickhouse_tables if "ReplacingMergeTree" in engine}

    def project_of(self, path: str) -> Project:
        projects = self.survey.projects
        return max(projects, key=lambda project: (bool(project.databases), project.holds(path), len(project.path)))

    def engine_of(self, query: Query) -> Engine:
        """Where a project uses both, the statement's tables and syntax tell."""
        known, text = {table for table, _ in self._clickhouse_tables}, query.sql()
        if not known:  # which spares most repositories the survey
            return "postgresql"
        if len(engines := self.project_of(query.path).engines) == 1:
            return engines[0]
        is_clickhouse = _CLICKHOUSE_SYNTAX.search(text) or known & Sql(text, "clickhouse").tables
        return "clickhouse" if is_clickhouse else "postgresql"

    def is_in_use(self, query: Query) -> bool:
        """A migration ran once, on an older schema. Of all that it holds, only a view's last version lives on."""
        migrations = migrations_of(self.checkout.base)
        if query.path not in migrations:
            return True
        name = query.view.rpartition(".")[2].strip('"`')
        mention = re.compile(rf"(?i)\bVIEW\s+(?:IF\s+(?:NOT\s+)?EXISTS\s+)?\S*\b{re.escape(name)}\b")
        texts = self._texts_with(name) if name else {}
        paths = [path for path, text in texts.items() if path in migrations and mention.search(text)]
        return [each.path for each in migrations.forward(paths)[-1:]] == [query.path]

    @functools.cached_property
    def _clickhouse_tables(self) -> list[tuple[str, str]]:
        """Each with its engine."""
        created = (
            match for text in self._texts_with("MergeTree").values() for match in _CLICKHOUSE_TABLE.findall(text)
        )
        return [(table.lower(), engine) for table, engine in created]

    def _texts_with(self, word: str) -> dict[str, str]:
        tree, paths = self.checkout.base, []
        with suppress(GitError):  # which is how it says that nothing matches
            found = split_paths(tree.store.git("grep", "-lzIF", "-e", word, tree.id))
            paths = [path.partition(":")[2] for path in found if is_program_or_sql(path)]
        return {path: text.decode(errors="replace") for path, text in tree.read_many(paths).items()}
