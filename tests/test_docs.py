"""The manual's links lead somewhere, and it names everything that a user can type or set."""

import re
from pathlib import Path
from typing import get_args

import pytest
import typer
import yaml
from markdown_it import MarkdownIt

from app.cli import cli
from app.round.settings import RoundSettings
from app.service.settings import ReceiverSettings, WorkerSettings
from harness import __all__ as public_names
from harness.core.kinds import FindingKind
from harness.core.settings import PREFIX, Settings
from harness.project.config import Config, LimitsTable
from harness.report.explanations import explanations

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def spans(page, kind):
    return [span for token in parsed(page) for span in token.children or [] if span.type == kind]


def links(page):
    return [span.attrs["href"] for span in spans(page, "link_open") if "://" not in span.attrs["href"]]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = parsed(page)
    headings = [tokens[number + 1].content for number, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    assert [link for link in links(page) if not leads_somewhere(link, page)] == []


def test_the_readme_links_to_every_page():
    assert {ROOT / link.partition("#")[0] for link in links(PAGES[0])} >= set(PAGES[1:])


def test_the_pages_that_code_and_workflows_name_exist():
    folders = [ROOT / name for name in ("app", "harness", "benchmarks", "deploy", "workflows")]
    suffixes = {".py", ".jinja", ".yml", ".yaml", ".sh"}
    files = [
        ROOT / "action.yml",
        *(path for folder in folders for path in folder.rglob("*") if path.suffix in suffixes),
    ]
    named = {link for file in files for link in re.findall(r"(?<![\w/])docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text())}
    assert named and [link for link in named if not leads_somewhere(link, PAGES[0])] == []


def test_every_kind_of_finding_has_an_entry():
    assert sorted(explanations()) == sorted(get_args(FindingKind))
    assert set(explanations()) <= anchors(ROOT / "docs/findings.md")


def commands():
    for name, command in typer.main.get_command(cli).commands.items():
        yield name
        # Of a switch such as --worker/--no-worker, only the second form changes anything.
        yield from ((each.secondary_opts or each.opts)[0] for each in command.params if each.opts[0].startswith("--"))


def keys():
    return [field.alias or name for table in (Config, LimitsTable) for name, field in table.model_fields.items()]


def variables():
    groups = (Settings, RoundSettings, ReceiverSettings, WorkerSettings)
    fields = (item for group in groups for item in group.model_fields.items())
    return [str(field.validation_alias or PREFIX + name).upper() for name, field in fields]


def inputs_and_outputs():
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    return [*action["inputs"], *action["outputs"]]


def library():
    return [name for name in public_names if name != "Agent"]  # That one stands in the example.


@pytest.mark.parametrize("names", [commands, keys, variables, inputs_and_outputs, library])
def test_the_reference_names_all(names):
    code = " ".join(span.content for span in spans(ROOT / "docs/reference.md", "code_inline"))
    assert set(names()) - set(re.findall(r"[\w-]+", code)) == set()
