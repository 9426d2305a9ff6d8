import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.dialects.errors import SqlError
from harness.dialects.postgresql.psql import Psql
from harness.sql.script import Statement, split_statements
from harness.sql.tokens import tokenize

WHOLE = [
    "SELECT ';', 'it''s; fine', '\\'",
    "SELECT E'\\';', e'a\\\\'",
    'SELECT 1 AS "a;""b"',
    "SELECT $$;$$, $a$ $$; $b$ $a$",
    "SELECT a$b$c, $1",
    "SELECT /* a /* ; */ ; */ 1",
    "SELECT -- it's; here\n 1",
    "SELECT CASE WHEN true THEN 1 END",
    "SELECT date'\\'",
    "BEGIN",
    "END",
    "CREATE RULE r AS ON INSERT TO t DO (DELETE FROM a; DELETE FROM b)",
    "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; SELECT t.end FROM t; END",
]


def texts(script, engine="postgresql"):
    return [statement.text for statement in split_statements(script, engine)]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(WHOLE), max_size=6),
    st.sampled_from([";", ";\n", " ; ;\r\n", "; -- don't;\n", "/* ' */;/* ; */"]),
    st.booleans(),
)
def test_statements_come_back_as_they_were_joined(statements, separator, closed):
    assert texts(separator.join(statements) + separator * closed) == statements


def test_lines_skip_leading_comments():
    script = "-- one\n\nSELECT\n1; SELECT 2;\n/* five\nsix */ SELECT 3 -- end"
    assert [statement.line for statement in split_statements(script)] == [3, 4, 6]


def test_psql_commands_stand_alone_or_end_a_statement():
    assert split_statements("\\restrict a;b\nSELECT 1 AS n \\gset old_\nSELECT :n") == [
        Statement("\\restrict a;b", 1),
        Statement("SELECT 1 AS n", 2, sent_by="\\gset old_"),
        Statement("SELECT :n", 3),
    ]


def test_gset_after_a_semicolon_takes_the_statement_before_it():
    assert split_statements("SELECT 1 AS n;\n\\gset\nSELECT :n")[0] == Statement("SELECT 1 AS n", 1, sent_by="\\gset")


def test_copy_takes_the_lines_up_to_its_marker():
    copy, after = split_statements("COPY t (a) FROM stdin;\nit's; data\n\\N\n\\.\nSELECT 1")
    assert (copy.copy_data, after) == ("it's; data\n\\N\n", Statement("SELECT 1", 5))


@pytest.mark.parametrize("unclosed", ["SELECT 'a; SELECT 2", "SELECT $x$; SELECT 2", "SELECT 1 /* ; SELECT 2"])
def test_an_unclosed_quote_is_left_for_the_server_to_refuse(unclosed):
    assert texts(unclosed) == [unclosed]


def test_clickhouse_quoting():
    first = "SELECT 'a\\';', `b;\\``, {id:UInt8}"
    assert texts(f"# it's\n{first}; // don't;\nSELECT 2", "clickhouse") == [first, "SELECT 2"]


def test_variables_are_replaced_outside_quotes_and_casts():
    script = "\\set n 'it''s'\n\\set int 5\nSELECT :'n', :\"n\", :int::int, ':n', :unset"
    (statement,) = Psql("f").statements(split_statements(script))
    assert statement.text == """SELECT 'it''s', "it's", 5::int, ':n', :unset"""


def test_only_the_branch_that_holds_is_sent():
    script = "\\if off\nA;\n\\if on\nB;\n\\endif\n\\elif on\nC;\n\\else\nD;\n\\endif\nE;\n\\quit\nF"
    assert [statement.text for statement in Psql("f").statements(split_statements(script))] == ["C", "E"]


def test_a_shell_command_is_refused():
    with pytest.raises(SqlError, match=r"f, line 2: psql's \\! is not supported"):
        list(Psql("f").statements(split_statements("SELECT 1;\n\\! true")))


def test_it_imports_no_parser():
    check = "import sys, harness.sql.script; sys.exit('sqlglot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.mark.parametrize(
    ("engine", "sql", "texts"),
    [
        ("postgresql", """"A""b" /* x /* y */ z */ = $t$a$b$t$ || E'it\\'s'""", ['A"b', "=", "a$b", "||", "it's"]),
        ("postgresql", "Größe::int > %(n)s AND 'open", ["größe", "::", "int", ">", "%(n)s", "and", "open"]),
        ("clickhouse", "`a b` // note\n= {n: UInt8} # note\n+ 1.5e3", ["a b", "=", "{n: UInt8}", "+", "1.5e3"]),
    ],
)
def test_tokens_are_without_quotes_and_comments(engine, sql, texts):
    assert [token.text for token in tokenize(sql, engine)] == texts
