import pytest

from harness.sql import dbt, grammar
from harness.sql.embedded import queries_within, with_holes
from harness.sql.parse import DEEPEST, MOST_CHARACTERS, Parsed, Unparsed, parse, parse_any


@pytest.mark.parametrize(
    ("text", "kind", "reads", "writes"),
    [
        ("SELECT 1 FROM shelves s, public.books b", "select", "shelves books", ""),
        ("SELECT extract(day FROM due), trim(both 'x' FROM note) FROM loans", "select", "loans", ""),
        (
            "SELECT format, lock FROM settings JOIN final ON a IS DISTINCT FROM b",
            "select",
            "settings final",
            "",
        ),
        ("WITH loans AS (SELECT * FROM loans), late AS (TABLE loans) TABLE late", "select", "loans", ""),
        ("WITH RECURSIVE up AS (SELECT 1 FROM a UNION SELECT 1 FROM up) TABLE up", "select", "a", ""),
        ("WITH gone AS (DELETE FROM a USING b RETURNING *) SELECT * FROM gone", "select", "b", "a"),
        ("UPDATE ONLY a SET n = 1 FROM b, generate_series(1, 2) g", "update", "b", "a"),
        ("INSERT INTO a (n) SELECT 1 FROM b ON CONFLICT (n) DO UPDATE SET n = 2", "insert", "b", "a"),
        ("MERGE INTO a USING b ON true WHEN MATCHED THEN UPDATE SET n = 1", "merge", "b", "a"),
        ("SELECT 1 FROM a x WHERE x.name <% 'b' FOR UPDATE OF x", "select", "a", ""),
        ("TRUNCATE a, b", "truncate", "", "a b"),
        ("CREATE VIEW v AS SELECT 1 FROM a WITH LOCAL CHECK OPTION", "create", "a", ""),
        ("SELECT 1 FROM `a` AS x FINAL ARRAY JOIN p, q LIMIT 1 BY p LIMIT 2 SETTINGS n = 1 // why", "select", "a", ""),
        ("ALTER TABLE v MODIFY QUERY SELECT n FROM a AS x FINAL", "alter", "a", ""),
        ("INSERT INTO `a` (n) FORMAT Native", "insert", "", "a"),
    ],
)
def test_what_a_statement_reads_and_writes(text, kind, reads, writes):
    sql = parse_any(text)
    assert (type(sql), sql.kind, sql.reads, sql.writes) == (Parsed, kind, set(reads.split()), set(writes.split()))
    assert all(sql.source(scope.node) in text for scope in sql.scopes)


def test_scopes_give_their_parts_as_they_were_typed():
    sql = parse(
        "SELECT sum(n) FILTER (WHERE n > 0) FROM a x LEFT JOIN (SELECT 1 FROM b) y ON x.id = %s /* ; */ "
        "WHERE (c BETWEEN 1 AND 2 AND d %% 2 = 0) ORDER BY e DESC LIMIT %s OFFSET 3 FOR NO KEY UPDATE SKIP LOCKED"
    )
    outer, inner = sql.scopes
    assert [source.table for source in outer.sources] == ["a", ""] and outer.is_outermost and not inner.is_outermost
    assert [[sql.source(node) for node in nodes] for nodes in (outer.conditions, outer.order, outer.cuts)] == [
        ["x.id = %s", "c BETWEEN 1 AND 2", "d %% 2 = 0"],
        ["e DESC"],
        ["LIMIT %s", "OFFSET 3"],
    ]
    assert sql.locks == {"for no key update", "skip locked"}


def test_every_style_of_placeholder_is_read():
    places = "$7, %s, %(a)s, :b, {c: UInt8}, @d, sqlc.arg(e), sqlc.narg('f')::int, sqlc.slice(\"g\"), %s"
    sql = parse(f"SELECT {places}, ':no', x::int, y <@z, v @@w, @ n FROM t")
    assert isinstance(sql, Parsed) and "".join(each.name for each in sql.parameters) == "71abcdefg2"
    assert [each.name for each in sql.parameters if each.is_nullable or each.declared_type == "UInt8"] == ["c", "f"]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("SELECT a FROM t WHERE", "not understood"),
        ("UPDATE cascade", "not understood"),
        ("WITH a AS (SELECT 1) VACUUM a", "not understood"),
        ("SELECT 1; SELECT 2", "several statements"),
        ("CREATE VIEW v AS SELECT FROM WHERE", "not understood"),
        ("Dear reader", "does not start like"),
        ("", "does not start like"),
        ("SELECT a FROM t {% if b %} WHERE b {% endif %}", "tag `{% if b %}`"),
        ("SELECT " + "(" * 5000, f"limit of {DEEPEST} levels"),
        ("SELECT " + "NOT " * 5000 + "true", "understood"),
        ("SELECT " + "a, " * 20_000 + "b", "tokens"),
        (" " * (MOST_CHARACTERS + 1), "characters"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_read_says_why_and_logs_nothing(text, reason, caplog):
    sql = parse(text)
    assert isinstance(sql, Unparsed) and reason in sql.reason and not sql.is_query and not caplog.records


def test_statements_that_differ_only_in_their_values_are_parsed_once(monkeypatch):
    calls, syntax_tree = [], grammar.syntax_tree
    monkeypatch.setattr(grammar, "syntax_tree", lambda *given: calls.append(given) or syntax_tree(*given))
    texts = (f"DELETE FROM parsed_once WHERE a = 'x{n}' AND b IN ({', '.join('7' * n)})" for n in range(4, 40))
    assert {parse(text).writes for text in texts} == {frozenset({"parsed_once"})} and len(calls) == 1


def test_a_routines_input_types_may_have_several_words():
    arguments = (
        "double precision, at timestamp with time zone, OUT n int, IN date date = now(), numeric(5, 2), m mood[]"
    )
    sql = parse(f'CREATE OR REPLACE FUNCTION app."F"({arguments}) RETURNS int AS $$ SELECT 1 $$')
    assert (sql.definition.kind, sql.definition.name, sql.definition.after("returns").text) == ("function", "f", "int")
    types = [each.replace(" ", "") for each in sql.definition.input_types(sql.text, sql.dialect)]
    assert types == ["doubleprecision", "timestampwithtimezone", "date", "numeric(5,2)", "mood[]"]


@pytest.mark.parametrize(
    ("text", "tables"),
    [
        ("DO $$ BEGIN SELECT n INTO STRICT x, y FROM a; PERFORM 1 FROM b; INSERT INTO c TABLE d; END $$", "a b c d"),
        ("DO $a$ BEGIN CREATE FUNCTION f() AS $b$ FOR r IN SELECT 1 FROM a LOOP END LOOP $b$; END $a$", "a"),
        ("CREATE TABLE t (a int REFERENCES u ON UPDATE CASCADE ON DELETE SET NULL)", ""),
        ("SELECT {} FROM a WHERE b {more} ORDER BY c {way}", "a"),
    ],
)
def test_queries_are_found_inside_other_code(text, tables):
    assert {table for _, query in queries_within(with_holes(text)) for table in query.tables} == set(tables.split())


def test_a_dbt_model_takes_in_the_models_that_it_refers_to():
    files = {"m/a.sql": "select * from {{ source('s', 'a') }} -- last", "m/loop.sql": "table {{ ref('loop') }}"}
    text = dbt.rendered("""select 1 from {{ ref("a") }}, {{ref('a')}} x, {{ ref('seed') }}, {{ ref('loop') }}""", files)
    inner = "(\nselect * from a -- last\n)"
    assert text == f"select 1 from {inner} AS a, {inner} x, seed, (\ntable loop\n) AS loop"
