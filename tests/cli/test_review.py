import json
import subprocess
import sys
from unittest.mock import Mock

import pytest

from app.demo.scripted_model import Raw, call
from harness.checks.pieces import cut
from harness.core.errors import QuerywrightError
from harness.review import review_change
from tests.support import by_name, commit_all, contents, git, write_files

SCHEMA = "CREATE TABLE orders (id int PRIMARY KEY, total int NOT NULL);\n"
QUERY = "SELECT sum(total) AS revenue FROM orders;\n"


@pytest.fixture
def repo(tmp_path):
    """On a branch, after which main has moved on."""
    folder = commit_all(write_files(tmp_path / "repo", {"schema.sql": SCHEMA, "revenue.sql": QUERY}))
    git(folder, "branch", "-M", "main")
    git(write_files(folder, {"later.py": "x = 1\n"}), "add", ".")
    git(folder, "commit", "-qm", "later")
    git(folder, "checkout", "-qb", "work", "main~")
    return folder


def review(repo, *arguments):
    command = [sys.executable, "-I", "-m", "app", "review", "--repo", repo, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_changed_result_is_shown_with_rows_that_replay(repo, postgres):
    wrong = QUERY.replace("(total", "(DISTINCT total")
    before = contents(write_files(repo, {"revenue.sql": b"\xef\xbb\xbf" + wrong.replace("\n", "\r\n").encode()}))
    done = review(repo, "--base", "main", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["files"], contents(repo)) == (
        1,
        "findings",
        ["revenue.sql"],
        before,
    )
    assert result.keys() >= {"version", "cost_usd", "gaps", "checks"} and not result.keys() & {
        "stopped",
        "patch",
        "constraints",
    }
    with postgres.scratch_database() as database, postgres.connect(database) as connection:
        connection.execute(SCHEMA + result["findings"][0]["witness"])
        assert connection.execute(QUERY).fetchall() != connection.execute(wrong).fetchall()


def test_markdown_shows_an_untracked_migrations_hazard(repo):
    write_files(repo, {"migrations/1_index.sql": "CREATE INDEX ON orders (total);\n"})
    done = review(repo, "--base", "main", "--markdown")
    assert (done.returncode, done.stdout.startswith("**⚠️ Not clean.**")) == (1, True)
    assert "CONCURRENTLY" in done.stdout.partition("### Checks run")[0]


def test_a_committed_equivalent_change_is_clean(repo):
    git(write_files(repo, {"revenue.sql": QUERY.replace("(total", "(orders.total")}), "commit", "-qam", "qualify")
    result = review_change(repo, "main")
    assert (result.status, "no difference found" in by_name(result.checks)["queries"].detail) == ("clean", True)


def test_sql_that_cannot_be_compared_is_incomplete(repo):
    assert review_change(write_files(repo, {"new.sql": "SELECT id FROM orders"}), "main").status == "incomplete"


def test_line_ends_that_git_converts_are_no_change(repo):
    git(write_files(repo, {".gitattributes": "*.sql eol=crlf\n", "revenue.sql": None}), "add", ".gitattributes")
    git(repo, "commit", "-qm", "crlf")
    git(repo, "checkout", "--", "revenue.sql")
    assert b"\r\n" in (repo / "revenue.sql").read_bytes()
    assert review_change(repo, "HEAD").files == []


def test_an_unknown_base_is_one_line_and_exit_2(repo):
    done = review(repo, "--base", "--output=x")
    assert (done.returncode, done.stderr.count("\n"), "--base" in done.stderr) == (2, 1, True)


@pytest.mark.parametrize("outage", [False, True])
def test_a_models_opinion_is_added_and_its_outage_loses_nothing(scripted, tmp_path, monkeypatch, outage):
    lessons = {".querywright/lessons.md": "- Halves are never rounded."}
    repo = commit_all(write_files(tmp_path / "plain", {"half.py": "def half(n):\n    return n / 2\n", **lessons}))
    write_files(
        repo, {"half.py": "def half(n):\n    print(unknown)\n    return n // 2\n", ".querywright.toml": "no_key = 1"}
    )
    problem = {"path": "half.py", "code_quote": "+    return n // 2", "message": "1 gives 0."}
    model = scripted(review=[Raw(401, {}) if outage else call("report_review", constraints=[], problems=[problem])])
    monkeypatch.setenv("QUERYWRIGHT_PRICE", "1,1")

    result = review_change(repo, "HEAD", policy="HEAD", opinion=True, description="Speed up half", run_id="r")

    assert [finding.kind for finding in result.findings] == ["undefined_name", *([] if outage else ["review"])]
    assert "refused the key" in " ".join(result.gaps) if outage else result.findings[-1].line == 3
    assert all(words in model.requests[0].text for words in ("Speed up half", "never rounded", "Already reported"))
    start, *_, end = map(json.loads, (tmp_path / "state" / "runs" / "r.jsonl").read_text().splitlines())
    assert (start["kind"], end["model"], end["cost_usd"] > 0) == ("review", "scripted", not outage)


@pytest.mark.parametrize("form", [[], ["--markdown"]])
def test_the_first_screen_says_what_was_not_examined(repo, form):
    write_files(repo, {"migrations/1.sql": "CREATE CAST (orders AS int) WITH INOUT;\n", "README.md": "Words"})
    done = review(repo, "--base", "main", *form)
    first_screen = "\n".join(done.stdout.splitlines()[:12])
    assert (done.returncode, "Incomplete" in first_screen, "low" in first_screen) == (1, True, True)
    assert "Examined 1 of 2 changed pieces; 1 more cannot reach the database." in first_screen
    assert "migrations/1.sql:1 (object cast from orders to integer)" in first_screen


def test_docs_and_comments_are_clean_without_a_setup_and_code_is_not(repo):
    git(write_files(repo, {".querywright.toml": 'setup = "echo no index; exit 1"'}), "add", ".")
    git(repo, "commit", "-qm", "setup")
    result = review_change(write_files(repo, {"README.md": "Words", "revenue.sql": f"-- All.\n{QUERY}"}), "HEAD")
    assert (result.status, result.confidence, {entry.state for entry in result.changes}) == (
        "clean",
        "high",
        {"unrelated"},
    )
    result = review_change(write_files(repo, {"revenue.sql": "SELECT id FROM orders"}), "HEAD")
    assert (result.status, "setup failed" in result.verdict, "no index" in result.verdict) == ("incomplete", True, True)


@pytest.mark.parametrize(
    "files", [{"NOTES.md": "Hello.\n"}, {"schema.sql": SCHEMA.replace("total int", "total bigint")}]
)
def test_the_change_is_cut_into_pieces_once(repo, monkeypatch, files):
    counted_cut = Mock(wraps=cut)
    for module in ("harness.review", "harness.checks.context"):
        monkeypatch.setattr(f"{module}.cut", counted_cut)
    result = review_change(write_files(repo, files), "main")
    assert (counted_cut.call_count, {entry.path for entry in result.changes}) == (1, set(files))


def test_a_base_that_cannot_be_found_is_refused_with_its_own_cause(repo, tmp_path):
    with pytest.raises(QuerywrightError, match="has no branch or commit master"):
        review_change(repo, "master")
    with pytest.raises(QuerywrightError, match="has no commit to compare with"):
        review_change(write_files(tmp_path / "plain", {"a.py": ""}), "main")
    git(repo, "checkout", "-q", "--orphan", "apart")
    git(repo, "commit", "-qm", "apart")
    with pytest.raises(QuerywrightError, match="main and HEAD have no common commit"):
        review_change(repo, "main")
