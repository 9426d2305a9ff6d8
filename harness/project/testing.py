"""Which of a repository's files are its tests."""

import posixpath
import re

from harness.languages.registry import languages

_TEST_FOLDERS = {"test", "tests", "testing", "spec", "__tests__", "fixtures", "testdata"}
_TEST_NAME = re.compile(r"^tests?(?:_.*)?\.\w+$|[._](?:test|spec)s?\.\w+$")


def holds_tests(path: str) -> bool:
    return bool(_TEST_NAME.search(posixpath.basename(path)))


def in_test_folder(path: str) -> bool:
    return not _TEST_FOLDERS.isdisjoint(path.split("/")[:-1])


def belongs_to_tests(path: str) -> bool:
    """Also true of their helpers, data and configuration."""
    configures = any(posixpath.basename(path) in language.test_configuration for language in languages())
    return configures or holds_tests(path) or in_test_folder(path)
