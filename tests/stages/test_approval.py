import pytest

from harness.checks.context import CheckResult
from harness.checks.verification import Verification
from harness.core.records import Check, Dispute, Finding
from harness.stages.approval import protected_paths, reasons_for_approval
from harness.stages.attempt import Attempt
from harness.workspace.change import Change

PROTECTED = {
    "authentication": ["app/Auth/views.py", "app/auth.py", "lib/basic_auth.py", "oauth2-client.go", "users/login.py"],
    "secrets": [".env", "certs/server.pem", "config/.env.production", "config/secrets.yaml"],
    "deployment": [".github/workflows/ci.yml", "Dockerfile.web", "deploy/run.sh", "infra/main.tf"],
    "Querywright's configuration": [".querywright.toml"],
}
LOOKALIKES = [
    "author.py", "authors/models.py", "blog/coauthor.sql", "secretary.py", "lesson.py", "keys.py", "environment.py",
    "reports/daily_login.sql", "deployments/models.py", "tests/test_auth.py", "docs/auth.md", ".env.example",
    ".querywright/lessons.md",
]  # fmt: skip
DROP = {"migrations/2_drop.sql": b"ALTER TABLE t DROP COLUMN n;"}


def test_the_default_protects_what_it_names_and_no_lookalike(tree_of):
    files = tree_of(dict.fromkeys([*(path for paths in PROTECTED.values() for path in paths), *LOOKALIKES], b"x"))
    added, deleted = Change(tree_of({}), files), Change(files, tree_of({}))
    assert protected_paths(added, None) == protected_paths(deleted, None) == PROTECTED
    assert list(protected_paths(added, ["/authors/", ".querywright/**"]).values()) == [
        ["authors/models.py"],
        [".querywright.toml"],
    ]


@pytest.mark.parametrize(
    ("addition", "needed"),
    [(b"[tool.ruff]\nline-length = 99", False), (b'dependencies = ["left-pad"]', True), (b"not TOML", True)],
)
def test_pyproject_counts_only_where_it_changes_dependencies(tree_of, addition, needed):
    base, patched = (tree_of({"pyproject.toml": b'[project]\nname = "a"\n' + more}) for more in (b"", addition))
    assert bool(reasons_for_approval(Attempt(Change(base, patched)), base, None)) == needed


def test_a_loss_needs_approval_even_if_upheld_but_not_once_it_is_published(tree_of):
    loss = Finding(kind="data_loss", path="migrations/2_drop.sql", message="The values of t.n are lost.")
    checked = Verification(
        [CheckResult.of_findings("migrations", [loss], ""), CheckResult.of_findings("tests", [], "")]
    )
    base, published, patched = tree_of({}), tree_of(DROP), tree_of({**DROP, "a.py": b""})
    attempt = Attempt(
        Change(base, patched), verification=checked, upheld=[Dispute(finding=loss, quote="q", reason="r")]
    )
    assert (attempt.findings, reasons_for_approval(attempt, published, None)) == ([], [])
    assert reasons_for_approval(attempt, base, None) == ["It loses data: The values of t.n are lost."]


@pytest.mark.parametrize(("outcome", "needed"), [("skipped", True), ("passed", False)])
def test_a_migration_that_was_not_rehearsed_is_judged_by_its_text(tree_of, outcome, needed):
    checked = Verification([CheckResult(Check(name="migrations", outcome=outcome, detail=""))])
    attempt = Attempt(Change(base := tree_of({}), tree_of(DROP)), verification=checked)
    assert bool(reasons_for_approval(attempt, base, None)) == needed
