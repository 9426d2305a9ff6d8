"""How the time of a review grows with the change: docs alone, a few functions, and ten times as many.

    python -m benchmarks.verdict [--functions N] [--docs-in CLONE]

The project has ten times N functions, each with a query and a test of its own. Each edit keeps its function's results,
so that no search ends early. `--docs-in` takes the docs' figure in a clone of your choice, which is left as it is.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FUNCTION = """
def above_{n}(db, least):
    rows = db.execute("SELECT id FROM orders WHERE total > %s + {n} ORDER BY id", [least]).fetchall()
    return {result}
"""
TEST = """
    def test_{n}(self):
        with psycopg.connect(autocommit=True) as db:
            db.execute("TRUNCATE orders; INSERT INTO orders VALUES (1, 1), (2, 1000)")
            self.assertEqual(shop.above_{n}(db, 5), [2])
"""


def _shop(functions: int, edited: int) -> str:
    results = ("[row[0] for row in rows]", "[key for (key,) in rows]")
    return "\n".join(FUNCTION.format(n=n, result=results[n < edited]) for n in range(functions))


def _git(folder: Path, *words: str) -> None:
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


def _review_seconds(folder: Path) -> float:
    started = time.monotonic()
    command = [sys.executable, "-m", "app", "review", "--repo", str(folder), "--base", "HEAD"]
    if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
        raise SystemExit(f"The review was not clean:\n{done.stdout}{done.stderr}")
    return time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--functions", type=int, default=2)
    parser.add_argument("--docs-in", type=Path)
    options = parser.parse_args()
    few, many = options.functions, 10 * options.functions
    with tempfile.TemporaryDirectory() as scratch:
        (project := Path(scratch, "shop")).mkdir()
        tests = "".join(TEST.format(n=n) for n in range(many))
        (project / ".querywright.toml").write_text('test = "python -m unittest"\nschema = ["schema.sql"]\n')
        (project / "schema.sql").write_text("CREATE TABLE orders (id int PRIMARY KEY, total int);\n")
        (project / "shop.py").write_text(_shop(many, 0))
        (project / "test_shop.py").write_text(
            f"import unittest, psycopg, shop\n\nclass Shop(unittest.TestCase):{tests}"
        )
        for words in (["init"], ["add", "."], ["commit", "--message", "Start"]):
            _git(project, *words)

        _git((options.docs_in or project).resolve(), "clone", "--shared", ".", str(docs := Path(scratch, "docs")))
        (docs / "NOTES.md").write_text("Words.\n")
        print(f"Docs alone: {min(_review_seconds(docs) for _ in range(3)):.2f} s at best of three. The target is 2 s.")

        seconds = {}
        for edited in (1, few, many):  # The first builds the schema.
            (project / "shop.py").write_text(_shop(many, edited))
            seconds[edited] = _review_seconds(project)
        ratio = seconds[many] / seconds[few]
        print(
            f"{few} functions: {seconds[few]:.1f} s. {many}: {seconds[many]:.1f} s, or {ratio:.1f} times (target: 12)."
        )


if __name__ == "__main__":
    main()
