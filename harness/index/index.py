"""The questions that can be asked of one tree."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.index.store import load_facts
from harness.index.terms import Scorer, terms_of
from harness.languages.facts import Access, Facts, MappedModel, Symbol
from harness.languages.references import read_sources
from harness.languages.registry import by_language, is_program, reader_of
from harness.migrations.trees import is_migration
from harness.project.testing import belongs_to_tests
from harness.workspace.cache import Cache
from harness.workspace.tree import Tree

_CANDIDATES = 20
_SYMBOLS_A_HIT = 3
_SIDE_FILE_WEIGHT = 0.5
"""Tests and migrations repeat the words of the code that they are about."""


@dataclass(frozen=True, order=True)
class CodeLocation:
    path: str
    line: int
    symbol: str = ""
    """The innermost definition around the line."""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" + (f" ({self.symbol})" if self.symbol else "")


@dataclass(frozen=True)
class TableUse:
    table: str
    access: Access
    place: CodeLocation


@dataclass(frozen=True)
class Hit:
    path: str
    score: float
    symbols: list[Symbol]
    """Those that match best, the best first."""


class Index:
    """Nothing is read until the first question. Locations come with production code first."""

    def __init__(self, tree: Tree, cache: Cache) -> None:
        self.tree = tree
        self._cache = cache

    @functools.cached_property
    def files(self) -> dict[str, Facts]:
        facts = load_facts(self.tree, self._cache)
        return {path: facts[path] for path in sorted(facts, key=self._is_side_file)}

    def search(self, words: str, most: int = 5) -> list[Hit]:
        """A file scores by its text, by its path, and by its best symbol."""
        texts = [facts.terms for facts in self.files.values()]
        scorer = Scorer(words, texts)
        by_path = scorer.scores([terms_of(path) for path in self.files])
        totals = zip(self.files, scorer.scores(texts), by_path, strict=True)
        scores = {path: (text + name) * self._weight(path) for path, text, name in totals if text + name}
        candidates = sorted(scores, key=scores.__getitem__, reverse=True)[: max(most, _CANDIDATES)]
        hits = {path: Hit(path, scores[path], []) for path in candidates}
        for score, path, symbol in self._ranked_symbols(candidates, scorer):
            if not hits[path].symbols:
                hits[path] = Hit(path, scores[path] + score * self._weight(path), [])
            if len(hits[path].symbols) < _SYMBOLS_A_HIT:
                hits[path].symbols.append(symbol)
        return sorted(hits.values(), key=lambda hit: -hit.score)[:most]

    def definitions(self, name: str) -> list[CodeLocation]:
        """`name` may be dotted, as in Order.save."""
        symbols = ((path, symbol) for path, facts in self.files.items() for symbol in facts.symbols)
        return [
            CodeLocation(path, each.line, each.name) for path, each in symbols if f".{each.name}".endswith(f".{name}")
        ]

    def callers(self, path: str, name: str = "") -> list[CodeLocation]:
        """Where code uses the file's function, variable or named query. Without `name`, where it names the file.

        This goes by names and not by types. Where other files define the same name, a caller must also name this
        one's module or class.
        """
        file, name = PurePosixPath(path), name.rpartition(".")[2]
        defined = self.definitions(name) if name else []
        owners = [reader_of(path).module_name(path).rpartition(".")[2]]
        owners += [place.symbol.partition(".")[0] for place in defined if place.path == path and "." in place.symbol]
        is_shared = any(place.path != path and not self._is_side_file(place.path) for place in defined)
        candidates = [
            other
            for other in self._holding(name or file.stem)
            if other == path or not is_shared or any(self._holds(other, owner) for owner in owners)
        ]
        # SQL is reached through strings: a file's name, a query's name, or a statement that names a function or view.
        text = re.compile(rf"\b{re.escape(name or file.name)}\b|^{re.escape(name or file.stem)}$")
        places = [
            self._place(other, line)
            for other, source in read_sources(self.tree, candidates).items()
            for line in sorted(reader_of(other).lines_using(source, name, text if file.suffix == ".sql" else None))
        ]
        return [next(group) for _, group in itertools.groupby(places, lambda place: (place.path, place.symbol))]

    def uses_of(self, table: str) -> list[TableUse]:
        return [use for use in self._table_uses if use.table == table.lower()]

    def tables_in(self, paths: Iterable[str]) -> list[str]:
        wanted = set(paths)
        return sorted({use.table for use in self._table_uses if use.place.path in wanted})

    @functools.cached_property
    def _table_uses(self) -> list[TableUse]:
        groups = by_language(self.files).items()
        models = [model for language, files in groups for model in language.reader.mapped_models(files)]
        by_name = defaultdict(list)
        for model in models:
            by_name[model.model.name].append(model)
        uses = [TableUse(each.table, "defines", self._place(each.path, each.model.line)) for each in models]
        for path, facts in self.files.items():
            named = [(use.name, use) for use in facts.sql_uses]
            named += [(_nearest(by_name[use.name], path).table, use) for use in facts.model_uses if use.name in by_name]
            named.sort(key=lambda pair: pair[1].line)
            uses += [TableUse(table, use.access, self._place(path, use.line)) for table, use in named]
        return list(dict.fromkeys(uses))

    def _ranked_symbols(self, paths: list[str], scorer: Scorer) -> list[tuple[float, str, Symbol]]:
        lines = {path: source.split("\n") for path, source in read_sources(self.tree, paths).items()}
        symbols = [(path, symbol) for path in paths for symbol in self.files[path].symbols]
        bodies = [terms_of("\n".join(lines[path][each.line - 1 : each.end_line])) for path, each in symbols]
        scored = zip(scorer.scores(bodies), scorer.scores([terms_of(each.name) for _, each in symbols]), strict=True)
        ranked = [(body + name, *place) for (body, name), place in zip(scored, symbols, strict=True) if body + name]
        return sorted(ranked, key=lambda item: -item[0])

    def _holding(self, name: str) -> list[str]:
        return [path for path in self.files if is_program(path) and self._holds(path, name)]

    def _holds(self, path: str, name: str) -> bool:
        return terms_of(name).keys() <= self.files[path].terms.keys()

    def _place(self, path: str, line: int) -> CodeLocation:
        symbol = self.files[path].symbol_at(line)
        return CodeLocation(path, line, symbol.name if symbol else "")

    def _is_side_file(self, path: str) -> bool:
        return belongs_to_tests(path) or is_migration(path, self.tree)

    def _weight(self, path: str) -> float:
        return _SIDE_FILE_WEIGHT if self._is_side_file(path) else 1.0


def _nearest(models: list[MappedModel], path: str) -> MappedModel:
    """Of several models with one name, the one that the file is taken to mean."""
    folders = set(PurePosixPath(path).parents)
    return max(
        models, key=lambda each: (len(folders.intersection(PurePosixPath(each.path).parents)), each.path == path)
    )
