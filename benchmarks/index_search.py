"""How often the code index ranks a file of the real fix among the first five, given only the task's statement.

    python benchmarks/index_search.py TASKS.json EXPORTS CLONES

Each task has `id`, `repo`, `base_commit`, `fix_commit` and `issue_statement` (a list of sentences).
EXPORTS holds each task's base commit, in a folder named after its id. CLONES holds a clone of each repository, under
a folder named owner+name, and is read only for the files that the fix changed.
"""

import argparse
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from harness.checks.suite.layout import is_production
from harness.index import Index
from harness.workspace.cache import Cache
from harness.workspace.checkout import open_checkout
from harness.workspace.scratch import scratch_folder

TOP = 5
DEEPEST = 20


class Task(BaseModel):
    id: str
    repo: str
    base_commit: str
    fix_commit: str
    issue_statement: list[str]

    def fixed_files(self, clones: Path) -> list[str]:
        """Those that existed, since no search could find the others."""
        git = ["git", "--git-dir", str(min((clones / self.repo.replace("/", "+")).rglob("HEAD")).parent)]
        diff = ["diff", "--name-only", "--no-renames", "--diff-filter=M", self.base_commit, self.fix_commit]
        return list(filter(is_production, subprocess.check_output([*git, *diff], text=True).splitlines()))

    @contextmanager
    def index(self, exports: Path) -> Iterator[Index]:
        with open_checkout(exports / self.id) as checkout, scratch_folder() as cache:
            yield Index(checkout.base, Cache(cache))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("exports", type=Path)
    parser.add_argument("clones", type=Path)
    options = parser.parse_args()
    tasks = TypeAdapter(list[Task]).validate_json(options.tasks.read_bytes())
    found = 0
    for task in tasks:
        with task.index(options.exports) as index:
            ranked = [hit.path for hit in index.search(" ".join(task.issue_statement), DEEPEST)]
        ranks = {path: ranked.index(path) + 1 if path in ranked else None for path in task.fixed_files(options.clones)}
        found += any(rank and rank <= TOP for rank in ranks.values())
        shown = ", ".join(f"{path} {rank or f'>{DEEPEST}'}" for path, rank in ranks.items())
        print(f"{task.id} ({len(index.files):,} files): {shown}")
    print(f"A file of the fix is among the first {TOP} for {found} of {len(tasks)} tasks.")


if __name__ == "__main__":
    main()
