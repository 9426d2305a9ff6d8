import textwrap

import pytest

from harness.analysis.injection import open_holes
from harness.evidence.risks.fan_out import suspect_fan_out
from harness.evidence.risks.not_in import suspect_not_in
from harness.evidence.risks.paging import suspect_paging
from harness.evidence.risks.unmerged import suspect_unmerged
from harness.languages.queries import queries_in
from harness.sql.parse import Parsed, parse
from tests.analysis.samples import METRICS_QUERIES


def test_a_statement_is_followed_with_no_branch_taken_and_with_all():
    source = textwrap.dedent("""
        class Orders:
            BASE = "SELECT id FROM {table}"

            def some(self, db, day):
                '''select what from where'''
                text = self.BASE.format(table="orders")
                if day:
                    text += " WHERE day = %s AND note LIKE 'a%%'"
                ask("Select one from the list")
                return db.execute(text + " LIMIT %d" % 5)
    """)
    assert [(query.line, query.name, query.sql()) for query in queries_in("a.py", source)] == [
        (7, "some", "SELECT id FROM orders LIMIT 5"),
        (7, "some", "SELECT id FROM orders WHERE day = $1 AND note LIKE 'a%' LIMIT 5"),
    ]


@pytest.mark.parametrize(
    ("expression", "codes"),
    [
        ('"SELECT 1 FROM t WHERE a = \'" + name.strip() + "\'"', ["name.strip()"]),
        ("'DELETE FROM t WHERE a IN (%s)' % ','.join(name)", ["','.join(name)"]),
        ("f'SELECT 1 FROM t WHERE a = {request.args[0]}'", ["request.args[0]"]),
        ("f'SELECT 1 FROM t WHERE a = {number} AND b = {int(name)} AND c = {quote(name)} LIMIT {limit}'", []),
        ("f'SELECT 1 FROM t ORDER BY {COLUMNS[name]}, {COLUMNS.get(name)}'", []),
        ("sql.SQL('SELECT 1 FROM t WHERE a = {}').format(name)", []),
        ("f'SELECT 1 FROM {name} WHERE a = {name}'", []),
    ],
)
def test_only_unchecked_text_from_outside_is_an_injection(expression, codes):
    (query,) = queries_in("a.py", f"def f(db, name, limit, number: int):\n    db.execute({expression})\n")
    assert [hole.code for hole in open_holes(query)] == codes


def test_a_statement_cut_off_anywhere_is_read_without_an_error():
    whole = "WITH w AS (SELECT a FROM ONLY s.t x WHERE a NOT IN (SELECT 1) ORDER BY a OFFSET 1) " + METRICS_QUERIES
    kinds = set()
    for text in (part[:end] for part in whole.split(";") for end in range(len(part), 0, -3)):
        for statement in (each for each in (parse(text), parse(text, "clickhouse")) if isinstance(each, Parsed)):
            suspicions = [*suspect_not_in(statement), *suspect_fan_out(statement), *suspect_paging(statement, "")]
            kinds |= {each.kind for each in [*suspicions, *suspect_unmerged(statement, {"runs"})]}
    assert kinds == {"not_in_null", "fan_out", "unstable_paging", "unmerged_rows"}
