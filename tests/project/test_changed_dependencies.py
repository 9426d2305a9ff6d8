"""In a review, each side runs with the dependencies that it names."""

import uuid

import pytest

from harness.review import review_change
from tests.support import commit_all, write_files

# It stands for an installer: each line of the requirements becomes a module that knows its version.
SETUP = """
while IFS== read -r name _ version; do
  [ "$version" != missing ]
  echo "VERSION = '$version'" > "$(echo "$VIRTUAL_ENV"/lib/*/site-packages)/$name.py"
done < requirements.txt
"""
TEST = """
import unittest, app
class Test(unittest.TestCase):
    def test_text(self):
        self.assertEqual(app.text(), "a")
"""


@pytest.fixture
def reviewed(repository):
    def review(before, after):
        def side(version):
            code = f"import lib\n\n\ndef text():\n    return {{'{version}': 'a'}}[lib.VERSION]\n"
            return {"requirements.txt": f"lib=={version}\n", "app.py": code}

        config = f'setup = "bash -e setup.sh {uuid.uuid4()}"\ntest = "python -m unittest"'
        root = commit_all(
            repository({".querywright.toml": config, "setup.sh": SETUP, "test_app.py": TEST} | side(before))
        )
        return review_change(write_files(root, side(after)), "HEAD")

    return review


def test_an_upgrade_with_the_code_that_needs_it_is_clean(reviewed):
    result = reviewed("1", "2")
    assert (result.status, result.gaps) == ("clean", [])


def test_a_change_whose_dependencies_do_not_install_runs_with_the_bases_and_says_so(reviewed):
    result = reviewed("1", "missing")
    assert [finding.kind for finding in result.findings] == ["test"]
    assert any("The patch's dependencies could not be installed" in gap for gap in result.gaps)


def test_a_change_that_mends_the_setup_can_be_reviewed(reviewed):
    result = reviewed("missing", "2")
    assert result.findings == []
    assert any("The base runs with the patch's dependencies" in gap for gap in result.gaps)
