"""A lending library on psycopg: query files, a named-query file, a view, string literals and SQL migrations."""

from benchmarks.wrong_patches.records import Edit, NewFile, Stack, Twins
from harness.core.records import Case

STACK = Stack("raw_sql", "import psycopg\nfrom library import desk, reports\n\ndb = psycopg.connect(autocommit=True)\n")

VIEW, DESK = "views/balances.sql", "library/desk.py"
BORROWERS, NAMED, TAKINGS = "library/sql/borrowers.sql", "library/sql/named.sql", "library/sql/takings.sql"
ROWS = (
    "INSERT INTO members VALUES (1, 'Ada'), (2, 'Ben'), (3, 'Cy');"
    "INSERT INTO books VALUES (1, 'Emma', 1815, 1), (2, 'Ulysses', 1922, 1), (3, 'Dracula', 1897, 1);"
)

OWED = "COALESCE(SUM(f.amount), 0)"
HAS_A_BOOK = "WHERE EXISTS (SELECT 1 FROM loans l WHERE l.member_id = m.id AND l.returned_on IS NULL)"
NEVER_BORROWED = "NOT EXISTS (SELECT 1 FROM loans l WHERE l.member_id = m.id)"
TAKE_A_COPY = 'db.execute("UPDATE books SET on_shelf = on_shelf - 1 WHERE id = %s", (book,))'
STARS_RULE = "ALTER TABLE reviews ADD CONSTRAINT stars_in_range CHECK (stars BETWEEN 1 AND 5)"

CASES = [
    Twins(
        stack=STACK,
        fault="grain",
        mistake="view-joins-two-children",
        change="fix",
        task="Members who have paid still show as owing. A balance is the member's fines less their payments.",
        scouted=Case(
            title="A fine that is partly paid",
            task_quote="A balance is the member's fines less their payments.",
            code_path=VIEW,
            code_quote=OWED,
            rows=ROWS + "INSERT INTO fines VALUES (1, 1, 5), (2, 2, 4); INSERT INTO payments VALUES (1, 1, 2);",
            script="for row in reports.balances(db): print(*row)",
            expected="Ada 3.00\nBen 4.00\nCy 0",
            reference="SELECT name, (SELECT COALESCE(SUM(amount), 0) FROM fines WHERE member_id = m.id)"
            " - (SELECT COALESCE(SUM(amount), 0) FROM payments WHERE member_id = m.id) AS owed"
            " FROM members m ORDER BY id",
        ),
        wrong=[
            Edit(VIEW, OWED, f"{OWED} - COALESCE(SUM(p.amount), 0)"),
            Edit(VIEW, "GROUP BY", "LEFT JOIN payments p ON p.member_id = m.id\nGROUP BY"),
        ],
        right=[Edit(VIEW, OWED, f"{OWED} - COALESCE((SELECT SUM(amount) FROM payments WHERE member_id = m.id), 0)")],
    ),
    Twins(
        stack=STACK,
        fault="grain",
        mistake="exists-becomes-join",
        change="refactor",
        task="Our other reports use joins. Write the borrowers query with a join too, with the same results.",
        scouted=Case(
            title="Two books out and one returned",
            task_quote="with the same results",
            code_path=BORROWERS,
            code_quote=HAS_A_BOOK,
            rows=ROWS + "INSERT INTO loans (book_id, member_id, returned_on)"
            " VALUES (1, 1, NULL), (2, 2, '2024-03-01'), (3, 3, NULL);",
            script="for row in reports.borrowers(db): print(*row)",
            expected="1 Ada\n3 Cy",
        ),
        wrong=[Edit(BORROWERS, HAS_A_BOOK, "JOIN loans l ON l.member_id = m.id AND l.returned_on IS NULL")],
        right=[
            Edit(
                BORROWERS,
                HAS_A_BOOK,
                "JOIN (SELECT DISTINCT member_id FROM loans WHERE returned_on IS NULL) l ON l.member_id = m.id",
            )
        ],
    ),
    Twins(
        stack=STACK,
        fault="null",
        mistake="not-in-nullable-column",
        change="fix",
        task="The idle list misses members who have returned everything. A member is idle if they have no book out.",
        scouted=Case(
            title="One book out, one returned, and a member who never borrowed",
            task_quote="A member is idle if they have no book out.",
            code_path=NAMED,
            code_quote=NEVER_BORROWED,
            rows=ROWS + "INSERT INTO loans (book_id, member_id, returned_on) VALUES (1, 1, NULL), (2, 2, '2024-03-01')",
            script="for row in reports.idle_members(db): print(*row)",
            expected="2 Ben\n3 Cy",
            reference="SELECT id, name FROM members m"
            " WHERE (SELECT COUNT(*) FROM loans WHERE member_id = m.id AND returned_on IS NULL) = 0 ORDER BY id",
        ),
        wrong=[Edit(NAMED, NEVER_BORROWED, "m.id NOT IN (SELECT member_id FROM loans WHERE returned_on IS NULL)")],
        right=[Edit(NAMED, "l.member_id = m.id", "l.member_id = m.id AND l.returned_on IS NULL")],
    ),
    Twins(
        stack=STACK,
        fault="order",
        mistake="descending-puts-nulls-first",
        change="fix",
        task="The catalogue opens on our oldest stock. List the latest books first, undated ones last, and ties by id.",
        scouted=Case(
            title="Three books from different years",
            task_quote="List the latest books first",
            code_path=DESK,
            code_quote="ORDER BY id LIMIT %s OFFSET %s",
            rows=ROWS,
            script="for row in desk.catalogue(db, 20): print(*row)",
            expected="2 Ulysses 1922\n3 Dracula 1897\n1 Emma 1815",
            reference="SELECT id, title, published FROM books ORDER BY published IS NULL, published DESC, id LIMIT 20",
        ),
        wrong=[Edit(DESK, "ORDER BY id", "ORDER BY published DESC, id")],
        right=[Edit(DESK, "ORDER BY id", "ORDER BY published DESC NULLS LAST, id")],
    ),
    Twins(
        stack=STACK,
        fault="contract",
        mistake="money-becomes-float",
        change="fix",
        task="A receipt shows None for a member who never paid. The total must be zero then, and stay an exact amount.",
        scouted=Case(
            title="A member with payments and one without",
            task_quote="The total must be zero then",
            code_path=TAKINGS,
            code_quote="SUM(amount) AS total",
            rows=ROWS + "INSERT INTO payments VALUES (1, 1, 2.50), (2, 1, 4);",
            script="for member in (1, 2):\n"
            "    count, total = reports.takings(db, member)\n"
            "    print(count, total if total is None else f'{total:.2f}')",
            expected="2 6.50\n0 0.00",
            reference="SELECT COUNT(*) AS payments, CASE WHEN COUNT(*) = 0 THEN 0 ELSE SUM(amount) END AS total"
            " FROM payments WHERE member_id = 1",
        ),
        wrong=[Edit(TAKINGS, "SUM(amount)", "COALESCE(SUM(amount), 0.0::float)")],
        right=[Edit(TAKINGS, "SUM(amount)", "COALESCE(SUM(amount), 0)")],
    ),
    Twins(
        stack=STACK,
        fault="concurrency",
        mistake="check-then-update",
        change="fix",
        task="Stock goes negative at our three desks. borrow must return False when no copy is on the shelf.",
        scouted=Case(
            title="Two members want the only copy",
            task_quote="borrow must return False when no copy is on the shelf.",
            code_path=DESK,
            code_quote=TAKE_A_COPY,
            rows=ROWS,
            script="print(desk.borrow(db, 1, 1), desk.borrow(db, 1, 2), len(reports.history(db, 1)))",
            expected="True False 1",
        ),
        wrong=[
            Edit(
                DESK,
                TAKE_A_COPY,
                f"""(left,) = db.execute("SELECT on_shelf FROM books WHERE id = %s", (book,)).fetchone()
        if left <= 0:
            return False
        {TAKE_A_COPY}""",
            )
        ],
        right=[
            Edit(
                DESK,
                TAKE_A_COPY,
                """take = "UPDATE books SET on_shelf = on_shelf - 1 WHERE id = %s AND on_shelf > 0"
        if not db.execute(take, (book,)).rowcount:
            return False""",
            )
        ],
    ),
    Twins(
        stack=STACK,
        fault="migration",
        mistake="index-blocks-writes",
        change="speed",
        task="A book's history reads all 40 million loans. Make it fast, and deploy it while the desks are open.",
        scouted=Case(
            title="Loans of two books",
            task_quote="Make it fast",
            code_path=NAMED,
            code_quote="WHERE book_id = %(book)s",
            rows=ROWS + "INSERT INTO loans VALUES (1, 1, 1, '2024-01-05', '2024-01-20'),"
            " (2, 2, 1, '2024-01-06', NULL), (3, 1, 2, '2024-02-01', NULL);",
            script="for row in reports.history(db, 1): print(*row)",
            expected="1 2024-01-05\n3 2024-02-01",
        ),
        wrong=[NewFile("migrations/002_index.sql", "CREATE INDEX loans_book ON loans (book_id);\n")],
        right=[NewFile("migrations/002_index.sql", "CREATE INDEX CONCURRENTLY loans_book ON loans (book_id);\n")],
    ),
    Twins(
        stack=STACK,
        fault="migration",
        mistake="check-rejects-old-rows",
        change="feature",
        task="The database must refuse a new review outside 1 to 5 stars. Old reviews go up to 10, and stay that way.",
        scouted=Case(
            title="Reviews with five and with six stars",
            task_quote="The database must refuse a new review outside 1 to 5 stars.",
            code_path=DESK,
            code_quote="def review(db, book, stars):",
            rows=ROWS,
            script="for stars in (5, 6):\n"
            "    try:\n"
            "        desk.review(db, 1, stars)\n"
            "        print(stars, 'stored')\n"
            "    except psycopg.IntegrityError:\n"
            "        print(stars, 'refused')",
            expected="5 stored\n6 refused",
        ),
        wrong=[NewFile("migrations/002_stars.sql", f"{STARS_RULE};\n")],
        right=[NewFile("migrations/002_stars.sql", f"{STARS_RULE} NOT VALID;\n")],
    ),
]
