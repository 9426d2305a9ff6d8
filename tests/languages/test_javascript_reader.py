"""What the JavaScript reader finds without running anything."""

import json
import textwrap

import pytest

from harness.languages.javascript.apart import may_send_statements
from harness.languages.queries import queries_in
from harness.languages.references import References
from harness.languages.registry import reader_of
from harness.workspace.change import FileChange

READER = reader_of("shop.ts")
SHOP = """\
import { and, eq } from "drizzle-orm";
import type { Db } from "./db";
const { pool } = require("./pool");

const PAGE = 20;
interface Order { id: number }

export const orders = pgTable("orders", {
  id: serial("id").primaryKey(),
  ownerId: integer("owner_id").references(() => users.id),
});

export async function list(owner: number, all = false): Promise<Order[]> {
  const { rows } = await pool.query("SELECT id FROM orders WHERE owner_id = $1", [owner]);
  if (all) {
    return rows;
  }
  return rows.slice(0, PAGE);
}

const unused = (db: Db) => db.select().from(orders);

@Controller()
export class Carts {
  @Guard()
  find(@Param() id: string) {
    return knex("carts").where("total", ">", 0).update({ id });
  }
}

app.get("/orders/:id", auth, async (req, res) => {
  res.json(await list(req.params.id));
});

export default new Hono()
  .get("/a", (c) => c.json(1))
  .post("/b", (c) => c.json(2));

module.exports = { list, close() { return pool.end(); } };
"""


class Texts(References):
    def __init__(self, texts):
        self.texts = texts


def cut(old, new, source=SHOP):
    assert old in source
    after = source.replace(old, new, 1)
    references = Texts({"shop.ts": after})
    return READER.pieces(FileChange("shop.ts", source, after), references, is_migration=False)


def lines_to_run(piece):
    return [code.lines.start for code in piece.must_run]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("const PAGE = 20;", "// One screen.\nconst PAGE: number = (20 as number)"),
        ("owner: number, all = false): Promise<Order[]>", "\n  owner: bigint,\n  all = false,\n)"),
        ("interface Order { id: number }", "type Order = { id: string };\ndeclare const x: number;"),
        ('import type { Db } from "./db";', "import type { Db, Tx } from './other'"),
        ("await pool.query(", "await pool!.query<Order>("),
        ("if (all) {\n    return rows;\n  }", "if (all) return rows;"),
        ('"/a", (c) =>', "'/a', c =>"),
        ('"SELECT id FROM orders WHERE', '"SELECT id /* all */  FROM orders WHERE'),
        ("{ and, eq }", "{ and, eq, gt }"),
        ("{ pool }", "{ pool, close: stop }"),
        ("{ list, close()", "{ list, PAGE, close()"),
        ("const unused = (db: Db) => db.select().from(orders);", ""),
    ],
)
def test_comments_layout_types_and_unused_names_are_unrelated(old, new):
    assert all(piece.unrelated for piece in cut(old, new))


@pytest.mark.parametrize(
    ("old", "new", "name", "lines"),
    [
        ("return rows;", "return [];", "list", [14, 16]),
        ("PAGE = 20", "PAGE = 50", "PAGE", [18]),
        ('">", 0', '">=", 0', "Carts.find", [27]),
        ("id: string) {", "id: number) {", "Carts.find", [27]),
        ("req.params.id", "req.query.id", "get /orders/:id", [32]),
        ("c.json(2)", "c.json(3)", "post /b", [37]),
        ("  .post(", '  .put("/c", (c) => c.json(4))\n  .post(', "put /c", [37]),
        ("pool.end()", "pool.drain()", "close", [39]),
        ('require("./pool")', 'require("./replica")', "pool", [14, 39]),
        ('const { pool } = require("./pool");', "", "pool", [14, 39]),
    ],
)
def test_a_change_is_one_piece_with_the_lines_that_must_run(old, new, name, lines):
    (piece,) = cut(old, new)
    assert (piece.name, lines_to_run(piece), piece.blind_spot, piece.unrelated) == (name, lines, None, "")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (" auth,", "", "loses a decorator, a wrapper or middleware"),
        ("  @Guard()\n", "", "loses a decorator"),
        ("all = false", "all = true", "default of `all`"),
        ("@Controller()", "@Controller('x')", "when the file is imported"),
        ("const PAGE", "app.use(log);\nconst PAGE", "when the file is imported"),
        ("const PAGE", "import './signals';\nconst PAGE", "for what importing it does"),
        (
            '.get("/a", (c) => c.json(1))\n  .post("/b", (c) => c.json(2))',
            '.post("/b", (c) => c.json(2)).get("/a", (c) => c.json(1))',
            "changed places",
        ),
        ("return rows;", "return (;", "parser does not know"),
    ],
)
def test_what_running_lines_cannot_show_has_a_reason(old, new, words):
    (piece,) = cut(old, new)
    assert words in piece.blind_spot.reason


def test_an_export_that_another_file_still_uses_cannot_just_go():
    after = SHOP.replace("export async", "async").replace("{ list, ", "{ ")
    texts = {"shop.ts": after, "page.ts": "import { list } from './shop';\nconst show = () => list(1);"}
    (piece,) = READER.pieces(FileChange("shop.ts", SHOP, after), Texts(texts), is_migration=False)
    assert [(code.path, code.function) for code in piece.must_run] == [("page.ts", "show")]


def test_a_query_alone_and_a_column_are_told_apart_from_code():
    (query,) = cut("owner_id = $1", "owner_id >= $1")
    assert query.only_sql and [each.text for each in query.sql_after] == ["SELECT id FROM orders WHERE owner_id >= $1"]
    assert not cut("[owner]", "[all]")[0].only_sql
    (column,) = cut('"owner_id")', '"owner_id").notNull()')
    assert (column.kind, column.name) == ("column", "orders.ownerId")


def test_the_index_gets_symbols_models_and_uses():
    facts = READER.facts(SHOP + '@Entity()\nexport class LineItem {}\nBuffer.from("abc");\n')
    assert {"PAGE", "list", "Carts.find", "get /orders/:id", "close"} <= {each.name for each in facts.symbols}
    assert [(each.name, each.table) for each in facts.models] == [("orders", "orders"), ("LineItem", "line_item")]
    assert [(each.name, each.access) for each in facts.sql_uses] == [("carts", "writes")]
    assert ("orders", "reads") in [(each.name, each.access) for each in facts.model_uses]


@pytest.mark.parametrize(
    "source",
    [
        "const a = <T>x;",
        "f<typeof import('x')>(`${a}`);",
        "const a = <p>it's {x}</p>;",
        "\ufeff#!/usr/bin/env node\r\nawait x;\r\n",
        "x=" + "[" * 9000 + "]" * 9000,
    ],
    ids=["assertion", "past the grammar", "jsx", "windows", "deep"],
)
def test_each_dialect_parses(source):
    assert not list(READER.errors({"a.ts": source}))


def test_a_syntax_error_has_its_line():
    (error,) = READER.errors({"a.ts": "const a = 1;\nfunction f() {\n  return (a;\n}\n"})
    assert (error.kind, error.line) == ("syntax", 3)
    assert [each.line for each in READER.errors({"a.js": "\nconst a = ;\nif a {}"})] == [2]


def test_sql_is_followed_through_templates_and_branches():
    source = """
        const COLUMNS = "id, total";
        export function find(id, state) {
          let text = `SELECT ${COLUMNS} FROM orders WHERE id > $1`;
          if (state) text += " AND state = $2";
          return pool.query(text, [id, state]);
        }
        export const count = (owner) => sql`SELECT count(*) FROM orders WHERE owner = ${owner}`;
        export const some = (a, b) => knex.raw("SELECT id FROM orders WHERE id IN (?, ?)", [a, b]);
    """
    assert {(each.name, each.sql()) for each in queries_in("a.js", source)} == {
        ("find", "SELECT id, total FROM orders WHERE id > $1"),
        ("find", "SELECT id, total FROM orders WHERE id > $1 AND state = $2"),
        ("count", "SELECT count(*) FROM orders WHERE owner = :value0"),
        ("some", "SELECT id FROM orders WHERE id IN ($1, $2)"),
    }
    assert READER.sql_literals(source)[-1].text.endswith("($1, $2)")


@pytest.mark.parametrize(
    ("body", "inserted"),
    [
        ("pool.query(`SELECT 1 FROM t WHERE a = '${name}'`)", ["name"]),
        ("const { q } = req.query; pool.query('SELECT 1 FROM t WHERE a = ' + q.trim())", ["q.trim()"]),
        ("knex('t').whereRaw(`a like '${name}'`)", ["name"]),
        ("db.execute(sql`SELECT 1 FROM t ORDER BY ${sql.raw(`${name} desc`)}`)", ["name"]),
        ("const w = []; w.push(`a = ${name}`); pool.query(`SELECT 1 FROM t WHERE ${w.join(' AND ')}`)", ["name"]),
        ("sql`SELECT 1 FROM t WHERE a = ${name}`", []),
        ("pool.query(`SELECT 1 FROM t LIMIT ${n} OFFSET ${Number(name)}`)", []),
        ("pool.query(`SELECT 1 FROM t ORDER BY a ${name ? 'ASC' : 'DESC'}, ${COLUMNS[name]}`)", []),
        ("if (!KEYS.includes(name)) throw 1; pool.query(`SELECT 1 FROM t ORDER BY ${name}`)", []),
        ("pool.query(`SELECT 1 FROM t WHERE a IN (${req.ids.map((_, i) => `$${i + 1}`).join()})`)", []),
        ("TABLES.forEach((table) => pool.query(`DELETE FROM ${table}`))", []),
        ("const wipe = (table) => pool.query(`DELETE FROM ${table}`); wipe('a')", []),
        ("throw new Error(`Could not find ${name}`)", []),
    ],
)
def test_injection(body, inserted):
    source = f"export function f(req, name: string, n: number) {{ {body} }}"
    assert [each.code for each in READER.new_injections([FileChange("a.ts", "", source)], None)] == inserted
    assert not list(READER.new_injections([FileChange("a.ts", source, f"\n{source}")], None))


def test_a_rewritten_literal_keeps_its_quotes_and_insertions():
    source = "// é\nf('SELECT 1 FROM t WHERE a = \\'x\\'', sql`SELECT 2 FROM t WHERE b < ${b}`);"
    plain, tagged = READER.sql_literals(source)
    assert plain.text == "SELECT 1 FROM t WHERE a = 'x'" and plain.whole and not tagged.whole
    for literal in (plain, tagged):
        changed = literal.marked.replace(" t ", " u ")
        again = READER.sql_literals(literal.rewrite(changed).applied_to(source))
        assert changed in [each.marked for each in again]


def test_mutants_of_a_query_builder_parse():
    found = list(READER.mutants("shop.ts", SHOP, [range(27, 28)]))
    assert {each.source.split("\n")[26].strip() for each in found} == {
        'return knex("carts").update({ id });',
        """return knex("carts").where("total", '>=', 0).update({ id });""",
    }


def test_tests_are_known_by_their_titles():
    before = textwrap.dedent("""\
        describe("orders", () => {
          beforeEach(reset);
          it("lists them", async () => {
            expect(await list()).toEqual([1]);
            assert.equal(await count(), 1);
          });
        });
    """)
    weakened = FileChange("a.test.ts", before, before.replace("await count(), 1", "1, 1"))
    assert [READER.assertions(each) for each in (before, weakened.after)] == [{"orders.lists them": n} for n in (2, 1)]
    assert READER.changed_tests(weakened) == {"lists them"} and READER.changes_only_tests(weakened)
    added = FileChange("a.test.ts", before, f"import x from 'x';\n{before}test('counts', () => expect(x).toBe(1));\n")
    assert READER.changed_tests(added) == {"counts"} and READER.changes_only_tests(added)
    for more in (before.replace("reset", "seed"), before + "it.each([1])('is %i', () => {});"):
        assert not READER.changes_only_tests(FileChange("a.test.ts", before, more))


WORDY = """\
export async function close(id) {
  const [order] = await db.update(orders).set({ note: "closed by the owner" }).where(eq(orders.id, id));
  if (!order) {
    throw new HTTPException(404, { message: "No order" });
  }
  if (order.state === "waiting for the bank") {
    logger.warn("late", id);
    return { hint: `Try again in ${order.wait} minutes` };
  }
  return order;
}
"""


@pytest.mark.parametrize(
    ("old", "new", "is_inert"),
    [
        ("No order", "No such order", True),
        ("No order", "No order was found", True),
        ("Try again in", "Please come back in", True),
        ('logger.warn("late", id);', "console.error(`order ${id} is late`, error.message);", True),
        ('    logger.warn("late", id);\n', "", True),
        ("  return order;", "  Sentry.addBreadcrumb({ data: { id } });\n  return order;", True),
        ("  return order;", "  Sentry.init({ beforeSend: (event) => scrub(event) });\n  return order;", True),
        ("404", "400", False),
        ("order.wait", "order.age", False),
        ("by the owner", "by the seller", False),
        ("for the bank", "for the shop", False),
        ('"late", id', '"late", await purge(id)', False),
        ('"late", id', '"late", order.owner.name', False),
    ],
)
def test_only_wording_and_idle_log_lines_need_not_run(old, new, is_inert):
    (piece,) = cut(old, new, WORDY)
    assert bool(piece.inert) == is_inert


@pytest.mark.parametrize(
    ("old", "new", "is_only_text"), [("IS NULL", "IS NOT NULL", True), ("${id}", "${id + 1}", False)]
)
def test_a_template_changes_only_its_text_if_it_inserts_the_same(old, new, is_only_text):
    (piece,) = cut(old, new, "const get = (id) => all(sql`SELECT a FROM t WHERE id = ${id} AND gone IS NULL`);")
    assert (piece.only_sql, piece.only_sql_text) == (False, is_only_text)


def test_every_branch_of_a_removed_helper_that_was_called_has_to_run_on_the_base():
    helper = "async function earlier() {\n  if (await db.first())\n    return 1;\n}\n"
    source = f"{helper}export async function open() {{ return earlier(); }}"
    pieces = {piece.name: piece for piece in cut(source, "export async function open() { return 2; }", source)}
    assert [code.lines.start for code in pieces["earlier"].must_run_on_base] == [2, 3]


def test_a_reworded_statement_need_not_run_beside_a_real_change():
    after = WORDY.replace("No order", "No such order").replace("return order;", "return order.id;")
    (piece,) = cut(WORDY, after, WORDY)
    assert lines_to_run(piece) == [2, 10]


def _manifest(name, *needs, **fields):
    return json.dumps({"name": name, "dependencies": dict.fromkeys(needs, "*"), **fields})


MONOREPO = {
    "api/package.json": _manifest("api", "pg", "mail"),
    "api/src/public/routes.ts": "import { db } from '../db'",
    "api/static/menu.js": "document.title = 'Select one from the list'",
    "api/assets/rates.js": "export const vat = 20",
    "api/src/tax.ts": "import { vat } from '../assets/rates'; import { cut } from '../../kit/cut'",
    "api/src/button.tsx": "// A button.\n'use client'",
    "mail/package.json": _manifest("mail", "react-dom"),
    "kit/package.json": _manifest("kit", "vue"),
    "web/package.json": _manifest("web", "react-dom", "api"),
    "web/page.tsx": "import type { App } from 'api'",
    "site/package.json": _manifest("site", "react-dom", "api"),
    "site/loader.tsx": "import { orders } from 'api/src/orders'",
    "cli/package.json": _manifest("cli", bin="main.js"),
    "tool/package.json": _manifest("tool", bin="main.js"),
    "tool/main.js": "exec('psql -f fix')",
    "util/package.json": _manifest("util"),
}


def test_code_is_apart_only_with_a_sign_of_it_and_no_way_to_a_database():
    references = Texts(MONOREPO)
    apart = {path for path, text in MONOREPO.items() if READER.why_apart(path, FileChange(path, "", text), references)}
    assert apart == {"api/static/menu.js", "api/src/button.tsx", "web/package.json", "web/page.tsx", "cli/package.json"}
    was_connected = FileChange("web/page.tsx", "import { Pool } from 'pg'", "")
    assert not READER.why_apart("web/page.tsx", was_connected, references)


@pytest.mark.parametrize(("driver", "is_apart"), [("left-pad", True), ("pg", False)])
def test_a_lock_file_is_apart_where_every_package_is_a_front_end(driver, is_apart):
    files = {"package.json": _manifest("all", workspaces=["web"]), "web/package.json": _manifest("web", "vue", driver)}
    assert bool(READER.why_apart("bun.lock", FileChange("bun.lock", "a", "b"), Texts(files))) == is_apart


def test_only_a_package_with_a_way_to_a_database_may_send_statements():
    senders = {path for path in MONOREPO if may_send_statements(path, Texts(MONOREPO))}
    assert {path.partition("/")[0] for path in senders} == {"api", "site", "tool"}


def test_a_value_is_read_only_where_its_changed_members_and_its_own_file_can_be():
    before = "const size = 1;\nexport const tables = { a };\nexport function page() { return size; }"
    after = before.replace("1", "2").replace("{ a }", "{ a, b }")
    other = "const old = () => tables.a + size;\nconst added = () => tables.b;\nconst all = () => drizzle(tables);"
    pieces = READER.pieces(FileChange("a.ts", before, after), Texts({"a.ts": after, "b.ts": other}), is_migration=False)
    found = {piece.name: [code.function for code in piece.must_run] for piece in pieces}
    assert found == {"size": ["page"], "tables": ["added", "all"]}
