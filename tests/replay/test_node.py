"""Replay in Node. Each review holds several changes, since starting the runners is what takes the time."""

import json

import pytest

from tests.replay.stacks import ROWS, SCHEMA
from tests.support import by_name, states

pytestmark = pytest.mark.usefixtures("node_modules")


def _project(test, package_type, files):
    manifest = {"type": package_type, "scripts": {"test": test}, "dependencies": {"pg": "*"}}
    return {"package.json": json.dumps(manifest), "schema.sql": SCHEMA, **files}


KNEX = _project(
    "mocha --timeout 60000",
    "commonjs",
    {
        "desk.js": """\
const express = require('express');

exports.lend = (db, book) =>
  db.transaction(async (trx) => {
    await trx('books').where({ id: book }).decrement('copies');
    await trx('loans').insert({ book });
  });

exports.take = (db, book) =>
  db.transaction(async (trx) => {
    const found = await trx('books').where({ id: book }).forUpdate().first();
    if (found?.copies) await trx('books').where({ id: book }).update({ copies: found.copies - 1 });
  });

const transacting = (db, work) => (db.isTransaction ? work(db) : db.transaction(work));
exports.clear = (db) => transacting(db, (trx) => trx('loans').del().then(() => trx('books').del()));

exports.server = (db) =>
  express().use(express.json()).post('/titles', async (request, response) => {
    response.json(await db('books').where({ branch: request.body.branch }).orderBy('id').pluck('title'));
  });

const listing = (all) => `SELECT id FROM books ${all ? '' : `WHERE id IN (SELECT id FROM books WHERE copies > 0)`}`;
exports.shelf = (db) =>
  express().get('/:which', async (request, response) => {
    response.json((await db.raw(listing(request.params.which === 'all'))).rows);
  });

exports.counter = (db) =>
  express().get('/books', async (request, response) => {
    const [{ count }] = await db('books').where('copies', '>', 0).count();
    response.set('X-Total-Count', count).json([]);
  });
""",
        "test/desk.test.js": f"""\
const knex = require('knex')({{ client: 'pg', connection: process.env.DATABASE_URL }});
const request = require('supertest');
const desk = require('../desk');

let db;
beforeEach(async () => {{
  db = await knex.transaction();
  await db.raw("{ROWS}");
}});
afterEach(() => db.rollback());
after(() => knex.destroy());

it('lends', () => desk.lend(db, 7));
it('takes', () => desk.take(db, 7));
it('clears', () => desk.clear(db));
it('has all', () => request(desk.shelf(db)).get('/all'));
it('has some', () => request(desk.shelf(db)).get('/some'));
it('counts', () => request(desk.counter(db)).get('/books'));
it('lists', () => request(desk.server(db)).post('/titles').send({{ branch: 1 }}).expect(['Dune']));
""",
    },
)

POSTGRES_JS = _project(
    "node --import tsx --test test/*.ts",
    "module",
    {
        "desk.ts": """\
import { randomUUID } from 'node:crypto'
import type { Sql } from 'postgres'

export class Desk {
  constructor(private sql: Sql) {}

  async receipt(book: number) {
    const [loan] = await this.sql`INSERT INTO loans (book, code) VALUES (${book}, ${randomUUID()}) RETURNING code`
    return { code: loan.code, at: new Date(), luck: Math.random() }
  }

  async extend(book: number) {
    const due = new Date()
    due.setUTCMonth(due.getUTCMonth() + 12)
    await this.sql`UPDATE books SET due = ${due} WHERE id = ${book}`
  }

  stock(branch: number) {
    return this.sql`SELECT id FROM books WHERE branch = ${branch} AND copies > 0 ORDER BY id`
  }
}
""",
        "test/desk.test.ts": f"""\
import {{ after, beforeEach, test }} from 'node:test'
import postgres from 'postgres'
import {{ Desk }} from '../desk.js'

const sql = postgres(process.env.DATABASE_URL!, {{ onnotice() {{}} }})
beforeEach(() => sql.unsafe("TRUNCATE branches CASCADE; {ROWS}"))
after(() => sql.end())

test('gives a receipt', async () => {{ await new Desk(sql).receipt(7) }})
test('extends', async () => {{ await new Desk(sql).extend(7) }})
""",
    },
)


def _calls(checked):
    assert by_name(checked.checks)["tests"].outcome == "passed", checked.gaps
    return {(finding.message.partition("` ")[0].removeprefix("`"), finding.kind) for finding in checked.findings}


def test_calls_and_requests_leave_the_tests_transaction(review):
    checked = review(
        KNEX,
        "desk.js",
        *(
            "exports.lend = (db, book) =>\n  db.transaction(",
            "exports.lend = (db, book) =>\n  Promise.resolve(db).then(",
        ),
        *(".forUpdate()", ""),
        *("=> transacting(db, (trx)", "=> Promise.resolve(db).then((trx)"),
        *(".where({ branch: request.body.branch })", ""),
        *("'>', 0", "'>', 3"),
        *("copies > 0)", "copies > 3)"),
        data_sets=24,
    )
    wanted = {("lend(<knex>, 7)", "atomicity"), ("take(<knex>, 7)", "race"), ("POST /titles", "grain")}
    wanted.add(("GET /books", "values"))  # Only a header shows it.
    wanted.add(("GET /some", "grain"))  # The first test runs the changed line, and sends nothing that changed.
    # `lend` also goes wrong beside the `take` that has lost its lock.
    assert _calls(checked) - {("lend(<knex>, 7)", "race")} == wanted, checked.gaps
    assert states(checked.account())["clear"] == "unexamined"


UNAWAITED = _project(
    "mocha --timeout 60000",
    "commonjs",
    {
        "desk.js": """\
exports.lend = async (pool, book) => {
  await pool.query('UPDATE books SET copies = copies + 1 WHERE id = $1', [book]);
  await pool.query('INSERT INTO loans (book) VALUES ($1)', [book]).catch(() => {});
};

exports.title = async (pool, book) => {
  const { rows } = await pool.query('SELECT title FROM books WHERE id = $1', [book]);
  return rows.length && book !== 4711 ? rows[0].title : null;
};

exports.copies = async (pool, wantedBookId) =>
  (await pool.query('SELECT copies FROM books WHERE id = $1', [wantedBookId])).rows[0].copies * 2;
""",
        "test/desk.test.js": f"""\
const pool = new (require('pg').Pool)({{ connectionString: process.env.DATABASE_URL }});
const desk = require('../desk');

beforeEach(() => pool.query("TRUNCATE branches CASCADE; {ROWS}"));
after(() => pool.end());

it('lends', () => desk.lend(pool, 7).then(() => pool.query('SELECT pg_sleep(0.2)')));
it('has a title', () => desk.title(pool, 7));
""",
    },
)


def test_a_write_that_nobody_awaits_is_no_race_and_a_condition_that_never_decides_is_not_vouched_for(review):
    awaited = "await pool.query('INSERT INTO loans (book) VALUES ($1)', [book]).catch(() => {});"
    late = "pool.query('INSERT INTO loans (book) SELECT $1 FROM pg_sleep(0.01)', [book]).catch(() => {});"
    checked = review(UNAWAITED, "desk.js", awaited, late, " && book !== 4711", "", "* 2", "* 3", data_sets=12)
    assert _calls(checked) == {("copies(<BoundPool>, 7)", "values")}  # No test calls it, and a row lends its key.
    assert "schedules" in by_name(checked.checks)["replay"].detail
    title = by_name(checked.account())["title"]
    assert title.state == "unexamined" and "`book !== 4711`" in title.reason


@pytest.mark.slow
def test_the_clock_moves_chance_is_shared_and_arguments_are_borrowed(review, monkeypatch):
    monkeypatch.setattr("harness.evidence.replay.search._LEARNING", 8)  # The clock moves only after these.
    checked = review(
        POSTGRES_JS,
        "desk.ts",
        *("RETURNING code`", "RETURNING id, code`"),
        *("due = new Date()", "due = new Date(Math.min(Date.now(), Date.UTC(2031, 0)))"),
        *("copies > 0", "copies > 1"),
        data_sets=20,
    )
    assert _calls(checked) == {("extend(7)", "values"), ("stock(1)", "grain")}, checked.gaps
    assert states(checked.account())["Desk.receipt"] == "same"


@pytest.mark.slow
def test_a_new_test_is_held_to_the_mutants_of_a_query(verify_patch):
    added = f"""{POSTGRES_JS["test/desk.test.ts"]}import assert from 'node:assert/strict'
test('has stock', async () => {{ assert.deepEqual([...(await new Desk(sql).stock(2))], []) }})
"""
    checked = verify_patch(POSTGRES_JS, {"test/desk.test.ts": added}, task="Add tests for `stock`.", kind="test")
    assert checked.shown_kinds == ["test"], (checked.checks, checked.gaps)
    assert ("mutant", "desk.ts", 19) in {(each.kind, each.path, each.line) for each in checked.advice}
