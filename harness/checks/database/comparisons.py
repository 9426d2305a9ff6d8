"""Runs a check's pairs of statements through `compare`, and turns the outcomes into findings and claims."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness.checks.account import Claim, Examined, doubted
from harness.checks.context import CheckResult
from harness.checks.database.comparing import BASE, compare_pair, finding_of
from harness.checks.database.consequence import consequence
from harness.checks.database.evidence import Evidence
from harness.checks.pairing.pair import Pair
from harness.core.comparison import Comparison, Witness
from harness.core.details import RowDetails
from harness.core.errors import QuerywrightError
from harness.core.records import Check, Finding, Outcome
from harness.core.text import counted, one_line
from harness.dialects.errors import SqlError, TimeLimitError
from harness.languages.piece import Piece

COMPARE_BY_HAND = "Write out both versions, and try them with `querywright compare`."


@dataclass
class Comparisons:
    evidence: Evidence
    claims: list[Claim] = field(default_factory=list)
    _outcomes: dict[tuple[str, ...], Comparison | str] = field(default_factory=dict)
    _findings: dict[tuple[object, ...], Finding] = field(default_factory=dict)
    _refused_on_base: set[str] = field(default_factory=set)
    _short: list[tuple[Pair, Comparison, Sequence[Piece]]] = field(default_factory=list)
    _settled: set[tuple[Piece, str]] = field(default_factory=set)
    """The edits that were compared in full, in at least one statement of that piece."""
    _differing: set[tuple[Piece, str]] = field(default_factory=set)
    """The edits that have a witness."""
    _gaps: list[str] = field(default_factory=list)
    _counted: list[tuple[Pair, Comparison]] = field(default_factory=list)

    def compare(self, pair: Pair) -> Comparison | str:
        """Or else why it could not be compared. The same edit in two places is run once."""
        if (key := (pair.before.text, pair.after.text, pair.setup)) not in self._outcomes:
            evidence = self.evidence
            try:
                self._outcomes[key] = compare_pair(evidence.schemas, evidence.context.change, pair, evidence.seconds())
            except QuerywrightError as error:
                self._outcomes[key] = one_line(str(error))
                if isinstance(error, SqlError) and not isinstance(error, TimeLimitError) and error.file == BASE:
                    self._refused_on_base.add(pair.before.text)
        return self._outcomes[key]

    def record(self, pair: Pair, pieces: Sequence[Piece], *, vouches: bool) -> None:
        """`vouches` says that finding nothing leaves nothing of the pieces to be examined."""
        words = _edited_words(pair)
        edits = {(piece, words) for piece in pieces}
        is_a_captured_read = not pair.path and pair.after.is_read and pair.before.pattern != pair.after.pattern
        if is_a_captured_read and edits <= self._differing:
            return  # An ORM sends one edit in many statements, and one witness of it will do.
        if isinstance(comparison := self.compare(pair), str):
            if pair.before.text in self._refused_on_base and _mends_its_test(pair):
                # It never gave a row, so there is nothing that the new one has to keep.
                del self._outcomes[pair.before.text, pair.after.text, pair.setup]
                how = "The server refuses the base's statement, and a test passes with the new one."
                self.claims += [Examined(piece, how) for piece in pieces if vouches]
                return
            self.claims += doubted(pieces, f"A changed statement was not compared: {comparison}", COMPARE_BY_HAND)
            return
        self._counted.append((pair, comparison))
        self._differing |= edits if comparison.witnesses else set()
        self._gaps += [f"On {pair.label}: {caveat}" for caveat in comparison.caveats]
        if comparison.shortfalls:
            self._short.append((pair, comparison, pieces))
        else:
            self._settled |= {(piece, _edit(pair)) for piece in pieces}
        if lost := sorted(pair.before.locks - pair.after.locks):
            reason = f"A statement loses `{lost[0].upper()}`, and no check shows that nothing depended on it."
            self.claims += doubted(pieces, reason, "Try the transactions that use those rows with `querywright race`.")
        if vouches:
            self.claims += [Examined(piece, "Its changed SQL was compared on generated rows.") for piece in pieces]
        place = (pair.path, pair.line) if pair.path else (pieces[0].path, pieces[0].line)
        ids = tuple(sorted(piece.id for piece in pieces))
        for witness in (each for each in comparison.witnesses if not (pair.is_view and _only_adds_columns(each))):
            what = pair.label.removesuffix(f" in {pair.path}")
            message = consequence(what, witness)
            details = RowDetails(witness=witness, is_captured=not pair.path)
            finding = finding_of(details, witness.kinds[0], place, message, [pair.before.text, pair.after.text])
            # One changed line may make the same edit to many statements.
            subject = f"{witness.shape} {witness.kinds} {'' if pair.is_view else _edit(pair)}"
            key = (subject, ids, pair.line)
            if pair.is_view and (known := self._findings.get(key)) and what not in known.message:
                self._findings[key] = known.model_copy(
                    update={"message": f"{known.message} The result of {what} changes too."}
                )
            self._findings.setdefault(key, finding.model_copy(update={"subject": subject, "pieces": ids}))

    def _fallen_short(self) -> Iterator[Comparison]:
        """Code that adds filters as it is asked sends one edit in many statements, and some match no generated row."""
        for pair, comparison, pieces in self._short:
            shown = one_line(pair.after.without_values, 80)
            reason = f"The comparison of `{shown}` fell short: {' '.join(comparison.shortfalls)}"
            is_variant = not pair.path and len(comparison.shortfalls) == 1 and comparison.found_no_rows
            if is_variant and all((piece, _edit(pair)) in self._settled for piece in pieces):
                self._gaps.append(f"On {pair.label}: no generated row met its conditions. Another shows the same edit.")
            else:
                self.claims += doubted(pieces, reason, COMPARE_BY_HAND)
                yield comparison

    def result(self, name: str, unpaired: int = 0) -> CheckResult:
        if not self._counted and all(isinstance(each, Comparison) for each in self._outcomes.values()):
            return CheckResult(unpaired=unpaired, claims=self.claims)
        findings = list(self._findings.values())
        comparisons = list({id(each): each for _, each in self._counted}.values())
        unfinished = len({id(each) for each in self._fallen_short()})
        outcome: Outcome = "failed" if findings else "skipped" if unfinished or not comparisons else "passed"
        data_sets = counted(sum(comparison.data_sets for comparison in comparisons), "generated data set")
        detail = f"{counted(len(self._counted), 'changed statement')} compared with the base's on {data_sets}: "
        detail += counted(len(findings), "difference") if findings else "no difference found"
        detail += f"; {unfinished} not compared in full" if unfinished else ""
        check = Check(name=self.evidence.name(name), outcome=outcome, detail=detail)
        return CheckResult(
            check, findings, self._gaps, None, comparisons, bool(unfinished), unpaired=unpaired, claims=self.claims
        )


def _mends_its_test(pair: Pair) -> bool:
    old, new = pair.seen_before, pair.seen_after
    return bool(old and new and old.test not in old.traffic.passed and new.test in new.traffic.passed)


def _only_adds_columns(witness: Witness) -> bool:
    old, new = (set(zip(each.result.columns, each.types, strict=True)) for each in (witness.before, witness.after))
    return witness.kinds == ["contract"] and old < new


def _edit(pair: Pair) -> str:
    """What tells the two statements apart, and on which tables, without the values of one run."""
    tables = [word for word in dict.fromkeys(pair.after.pattern.split()) if word in pair.after.tables]
    return f"[{tables}, {_edited_words(pair)}]"


def _edited_words(pair: Pair) -> str:
    old, new = (sql.pattern.split() for sql in (pair.before, pair.after))
    edits = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return str([(old[a:b], new[c:d]) for tag, a, b, c, d in edits if tag != "equal"])
