"""The values are those that GitHub's reference, "Evaluate expressions in workflows and actions", prescribes."""

import pytest

from harness.project.ci.expressions import UNKNOWN, fill, may_run

CONTEXT = {
    "matrix": {"a": "3.10", "b-c": "x", "pg": "9", "off": "false", "on": "true", "all": ["3.10", "PG"]},
    "env": {"OFF": "false"},
    "inputs": {"dbs": [{"name": "pg", "tags": ["a", "b"]}, {"name": "ch", "tags": ["c"]}, {}], "some": ["a", UNKNOWN]},
    "github": {"event_name": "push", "*": UNKNOWN},
}
VALUES = {
    "matrix.a }}-${{ matrix['b-c']": "3.10-x",
    "matrix.absent": "",
    "matrix.all[1]": "PG",
    "matrix.all[2]": "",
    "needs.a.outputs.b": UNKNOWN,
    "(((": UNKNOWN,
    "'it''s'": "it's",
    "0xff": "255",
    "-2.5e-2": "-0.025",
    "matrix.a == '3.10' && 'yes' || 'no'": "yes",
    "matrix.on && '0' || '1'": "0",
    "matrix.on && 'false' || 'true'": "false",
    "secrets.A || 'default'": "default",
    "format('py{0}', matrix.a)": "py3.10",
    "format('{{{0}}}', 'a')": "{a}",
    "format('{10}', 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 'ten')": "ten",
    "join(matrix.all)": "3.10,PG",
    "join('a', '-')": "a",
    "join(inputs.dbs.*.name, ' ')": "pg ch",
    "join(inputs.dbs.*.tags.*, '')": "abc",
    "toJSON(matrix.all)": '[\n  "3.10",\n  "PG"\n]',
    "fromJSON(toJSON(matrix)).a": "3.10",
    "case(matrix.off, 'a', matrix.on, 'b', 'c')": "b",
    "case(false, 'a', 'c')": "c",
    "case(true, 'a', github.ref == 'x', 'b', 'c')": "a",
    "case(github.ref == 'x', 'b', 'c')": UNKNOWN,
    "contains(inputs.some, 'b')": UNKNOWN,
    "contains(github.event.labels.*.name, 'b')": UNKNOWN,
    # True if the file has a number there, and false if it has a string.
    "matrix.pg < '12'": UNKNOWN,
}
TRUE = [
    "contains(matrix.all, 'pg')",
    "contains(fromJSON('[\"push\"]'), github.event_name)",
    "contains(fromJSON('[9, 10]'), matrix.pg)",
    "contains(inputs.some, 'a')",
    "contains(matrix.a, '3.1')",
    "!contains(matrix.a, '9')",
    "startsWith('Postgres', 'POST') && endsWith('Postgres', 'RES')",
    "'a' == 'A'",
    "matrix.a == 3.1",
    "matrix.on == true",
    "matrix.absent == false",
    "null == ''",
    "true == 1",
    "matrix.pg < 12",
    "'a' < 'B'",
    "fromJSON('10') > fromJSON('9')",
    "1 < 2 == true",
    "!!env.OFF",
    "!-0",
]
FALSE = [
    "contains(fromJSON('[\"3.10\"]'), '3.1')",
    "contains(matrix.all, '3.1')",
    "contains(matrix.all, ',')",
    "matrix.a == '3.1'",
    "matrix.pg >= 12",
    "'10' > '9'",
    "'x' < 1 || 'x' >= 1",
    "'true' == true",
    "env.OFF == false",
    "fromJSON(env.OFF)",
    "fromJSON('[]') == fromJSON('[]')",
    "matrix.off",
    "failure() || cancelled()",
]


@pytest.mark.parametrize("expression", VALUES)
def test_an_expression_is_filled_in(expression):
    assert fill("${{ " + expression + " }}", CONTEXT) == VALUES[expression]


@pytest.mark.parametrize("condition", TRUE + FALSE)
def test_a_condition_is_decided(condition):
    assert fill("${{ " + condition + " }}", CONTEXT) == ("true" if condition in TRUE else "false")
    assert may_run(condition, CONTEXT) == (condition in TRUE)
