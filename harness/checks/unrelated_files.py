"""The kinds of file that cannot change what is sent to a database or made of its rows."""

import re

from harness.checks.dependencies import changes_dependencies, is_manifest
from harness.checks.deployment import is_a_script_apart, is_for_deployment, may_reach_a_database
from harness.core.decisions import is_decision_file
from harness.core.sizes import SIZES_FILE
from harness.languages.references import References
from harness.migrations.trees import is_migration, migrations_of
from harness.project.config import FILE_NAME as CONFIG_FILE
from harness.workspace.change import Change, FileChange

_DOCS = re.compile(
    r"(?i)\.(?:md|mdx|rst|adoc|png|jpe?g|gif|ico|webp|pdf)$|(?:^|/)docs?/.*\.(?:txt|json|ya?ml)$"
    r"|(?:^|/)(?:README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CONTRIBUTORS|CHANGES|CHANGELOG|HISTORY|NEWS)(?:\.txt)?$"
)
_LOOKS = re.compile(
    r"(?i)\.(?:s?css|sass|less|styl|(?:css|m?js)\.map|svg|avif|woff2?|[ot]tf|eot|mp[34]|webm|ogg|wav|webmanifest)$"
    r"|(?:^|/)(?:robots|humans|security)\.txt$"
)
_TRANSLATIONS = re.compile(
    r"(?i)\.(?:pot?|mo|xlf|xliff|arb|ftl)$|(?:^|/)(?:locales?|i18n|l10n|translations)/.*\.(?:json|ya?ml|properties)$"
)
_FOR_DEVELOPERS = re.compile(
    r"(?:^|/)(?:CODEOWNERS|mkdocs\.ya?ml|\.?ruff\.toml|\.?mypy\.ini|py\.typed|\.(?:git(?:keep|attributes)|\w+ignore"
    r"|mailmap|editorconfig|flake8|pylintrc|coveragerc|git-blame-ignore-revs|pre-commit-config\.yaml"
    r"|readthedocs\.ya?ml|prettier[\w.]+|(?:eslint|stylelint|oxlint|markdownlint)[\w.-]+))$"
    r"|(?:^|/)(?:(?:eslint|prettier|commitlint|stylelint)\.config\.\w+|biome\.jsonc?|renovate\.json5?|\.?codecov\.yml)$"
    r"|(?:^|/)(?:(?:turbo|nx|lerna|knip|cspell)\.jsonc?|release\.config\.\w+|\.releaserc[\w.]*)$"
    r"|^\.github/(?!workflows/|actions/|scripts/).*\.(?:ya?ml|json5?)$|(?:^|/)\.(?:vscode|idea|husky|tx|changeset)/"
)
_HAS_ACCESS = re.compile(r"\bsecrets\b|id-token|self-hosted")


def is_for_people(path: str) -> bool:
    """Docs, looks and translations. A name that stands in one is not used by it."""
    return any(each.search(path) for each in (_DOCS, _LOOKS, _TRANSLATIONS))


def why_unrelated(change: Change, path: str, file: FileChange | None, references: References) -> str:
    """Empty if it may be related. `file` is None for a binary one."""
    if _DOCS.search(path):
        return "It is documentation."
    if _LOOKS.search(path):
        return "It is a stylesheet, a font, a picture or the like."
    if _TRANSLATIONS.search(path):
        return "It holds translations."
    if path == CONFIG_FILE or path.endswith(SIZES_FILE) or _FOR_DEVELOPERS.search(path):
        return "It configures a tool for developers."
    if is_decision_file(path):
        return "It records a decision."
    if is_manifest(path):
        return "" if changes_dependencies(path, change) else "It changes no dependency."
    if path.endswith(".json") and migrations_of(change.patched).only_keeps_track(path, migrations_of(change.base)):
        return "It is a migration tool's note of the migrations, which are accounted for apart."
    if file and path.startswith(".github/workflows/") and not _HAS_ACCESS.search(file.before + file.after):
        return "It is a workflow without secrets, so it reaches no database but its own."
    if file and is_for_deployment(path) and not may_reach_a_database(file, references):
        return "It builds or deploys, and what changes names no database, script or variable of the project's."
    if file and not is_migration(path, change.patched, change.base) and is_a_script_apart(file, references):
        return "It is a script that names no database, and that has nothing to do with the project's code."
    return ""
