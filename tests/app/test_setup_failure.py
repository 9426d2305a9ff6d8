"""What an issue is told when the project's setup fails."""

import os

from tests.app.conftest import Site
from tests.support import contents

PASSWORD = "dummy-index-password-123"


def test_the_issue_gets_the_cause_and_the_remedy_but_not_the_password(github, model, in_process, monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://ci:{PASSWORD}@index.example/simple")
    files = {".querywright.toml": b'setup = "make deps"', "Makefile": b"deps:\n\tfalse --index-url $(PIP_INDEX_URL)\n"}
    repository = github.create_repository("acme/shop", files)
    site = Site(github, repository, repository.open_issue("Say goodbye", "The greeting should say goodbye."))

    assert site.run().outcome == "failed"

    assert model.requests == []
    assert all(words in site.status for words in ("setup failed", "redacted", "Activate an environment"))
    (trace,) = contents(tmp_path / "state" / "runs").values()
    assert PASSWORD not in site.status + trace.decode()
