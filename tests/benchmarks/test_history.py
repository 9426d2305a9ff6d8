import subprocess

from benchmarks import history
from tests.support import write_files

QUERY = "SELECT id FROM orders WHERE total {} 0;\n"
FILES = {".querywright.toml": 'schema = ["schema.sql"]\n', "schema.sql": "CREATE TABLE orders (id int, total int);"}


def commit(clone, files):
    write_files(clone, files)
    for words in (["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@b.c", "commit", "-m", "Edit"]):
        subprocess.run(["git", *words], cwd=clone, check=True, capture_output=True)


def test_a_fix_is_put_back_without_its_tests_and_only_commits_of_code_count(tmp_path, capsys):
    commit(clone := tmp_path / "shop", {**FILES, "paid.sql": QUERY.format(">=")})
    commit(clone, {"README.md": "Words", "tests/a.sql": "SELECT 1"})
    commit(clone, {"paid.sql": QUERY.format(">"), "tests/b.sql": "SELECT 2"})
    (fix,) = history.commits_in(clone, "HEAD")

    for _ in range(2):
        history.main(["--out", str(out := tmp_path / "out.jsonl"), "--put-back", f"{clone}:{fix}"])
        assert "Caught with a witness: 1. By the tests: 0." in capsys.readouterr().out
    reviewed = history.Reviewed.model_validate_json(out.read_bytes())
    assert (reviewed.result.files, reviewed.kinds) == (["paid.sql"], {"values"})
