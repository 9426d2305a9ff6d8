"""What the rest of the repository says about a statement, learnt without a server."""

import functools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from harness.core.engines import DEFAULT_ENGINE, Engine
from harness.dialects.registry import dialects, engine_of_sql
from harness.languages.queries import Query
from harness.languages.registry import is_program_or_sql
from harness.languages.sql_texts import sql_texts
from harness.migrations.trees import migrations_of
from harness.project import Project
from harness.sql.definitions import DefinedObject
from harness.sql.embedded import parse_around_holes, with_holes
from harness.sql.parse import parse_any
from harness.sql.script import split_statements
from harness.stages.prepare import Survey, survey
from harness.workspace.checkout import Checkout
from harness.workspace.git import GitError, split_paths


@dataclass(frozen=True)
class Repository:
    checkout: Checkout

    @functools.cached_property
    def survey(self) -> Survey:
        return survey(self.checkout)

    def replacing_tables(self, engine: Engine) -> set[str]:
        return {name for name, own, storage in self._merge_trees if own == engine and "replacing" in storage}

    @functools.cached_property
    def models(self) -> dict[str, str]:
        """The files of SQL that may be dbt's models."""
        return {path: text for path, text in self._texts_with("select").items() if path.endswith(".sql")}

    def project_of(self, path: str) -> Project:
        projects = self.survey.projects
        return max(projects, key=lambda project: (bool(project.databases), project.holds(path), len(project.path)))

    def engine_of(self, query: Query) -> Engine:
        """Where a project uses both, the statement's tables and syntax tell."""
        if not self._merge_trees:  # which spares most repositories the survey
            return DEFAULT_ENGINE
        if len(engines := self.project_of(query.path).engines) == 1:
            return engines[0]
        text = query.sql()
        by_syntax = (each.engine for each in dialects() if each.signs.query and each.signs.query.search(text))
        tables = parse_around_holes(text).tables
        return next(by_syntax, None) or next(
            (own for name, own, _ in self._merge_trees if name in tables), DEFAULT_ENGINE
        )

    def is_in_use(self, query: Query) -> bool:
        """A migration ran once, on an older schema. Of all that it holds, only a view's last version lives on."""
        migrations = migrations_of(self.checkout.base)
        if query.path not in migrations:
            return True
        found = self._definitions_with(query.view) if query.view else ()
        paths = {
            path for path, _, each in found if path in migrations and (each.kind, each.name) == ("view", query.view)
        }
        return [each.path for each in migrations.forward(paths)[-1:]] == [query.path]

    @functools.cached_property
    def _merge_trees(self) -> list[tuple[str, Engine, str]]:
        """Each such table's name, its database, and its storage engine in lower case."""
        found = ((text, each.name, each.after("engine")) for _, text, each in self._definitions_with("MergeTree"))
        return [(name, engine_of_sql([text]), storage.text) for text, name, storage in found if storage]

    def _definitions_with(self, word: str) -> Iterator[tuple[str, str, DefinedObject]]:
        """The path, the text and the object of each CREATE, ALTER or DROP that holds the word."""
        for path, source in self._texts_with(word).items():
            texts = (with_holes(found.text) for found in sql_texts(path, source) if word.lower() in found.text.lower())
            for statement in (statement for text in texts for statement in split_statements(text)):
                if defined := parse_any(statement.text).definition:
                    yield path, statement.text, defined

    def _texts_with(self, word: str) -> dict[str, str]:
        tree, paths = self.checkout.base, []
        with suppress(GitError):  # which is how it says that nothing matches
            found = split_paths(tree.store.git("grep", "-lziIF", "-e", word, tree.id))
            paths = [path.partition(":")[2] for path in found if is_program_or_sql(path)]
        return {path: text.decode(errors="replace") for path, text in tree.read_many(paths).items()}
