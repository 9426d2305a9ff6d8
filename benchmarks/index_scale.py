"""What the code index costs, cold and warm, for 100,000 lines of Python and for ten times that.

    python benchmarks/index_scale.py FOLDER [--lines N]

The small tree is the folder's first Python files. The large one holds ten copies, each changed by a comment, so that
no two share a blob. A figure is the CPU time, git's included, up to the answers to one search and one table's uses.
"""

import argparse
import os
from pathlib import Path

from app.startup import spare_the_collector
from harness.index import Index
from harness.workspace.cache import Cache
from harness.workspace.checkout import open_checkout
from harness.workspace.scratch import scratch_folder
from harness.workspace.tree import Tree


def first_files(folder: Path, lines: int) -> dict[Path, bytes]:
    files = {}
    for path in sorted(folder.rglob("*.py")):
        if lines > 0:
            files[path.relative_to(folder)] = content = path.read_bytes()
            lines -= content.count(b"\n")
    return files


def cpu_seconds(tree: Tree, cache: Cache) -> float:
    started = sum(os.times()[:4])
    index = Index(Tree(tree.store, tree.id), cache)
    index.search("The list shows the wrong count when a record belongs to two groups")
    index.uses_of("users")
    return sum(os.times()[:4]) - started


def measure(files: dict[Path, bytes], copies: int) -> tuple[float, float]:
    with scratch_folder() as code, scratch_folder() as cache:
        for copy in range(copies):
            for path, content in files.items():
                (target := code / f"copy{copy}" / path).parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content + f"# {copy}\n".encode())
        with open_checkout(code) as checkout:
            cold, warm = (cpu_seconds(checkout.base, Cache(cache)) for _ in range(2))
    lines = copies * sum(content.count(b"\n") for content in files.values())
    print(f"{lines:>10,} lines: {cold:.2f} s cold, {warm:.2f} s warm", flush=True)
    return cold, warm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--lines", type=int, default=100_000)
    options = parser.parse_args()
    spare_the_collector()
    files = first_files(options.folder, options.lines)
    small, large = measure(files, 1), measure(files, 10)
    print(f"Ten times the lines cost {large[0] / small[0]:.1f} times cold and {large[1] / small[1]:.1f} times warm.")


if __name__ == "__main__":
    main()
