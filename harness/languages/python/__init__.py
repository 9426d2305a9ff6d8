"""Python, with pip and its kin, pytest, unittest and Django's test runner."""

from harness.languages.registry import Language

LANGUAGE = Language(
    "Python", __name__, (".py",), ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "tox.ini")
)
