"""Which parts of manifests and lock files decide what is installed. Most edits of a package.json change none."""

import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Any

from harness.languages.javascript.manifests import DEPENDENCY_KEYS, INSTALL_SCRIPTS, MANIFEST
from harness.project.files import table
from harness.project.plan import Project
from harness.workspace.tree import Tree

DEPENDENCY_FILE = re.compile(
    r"(?:^|/)(?:package(?:-lock)?\.json|npm-shrinkwrap\.json|pnpm-(?:lock|workspace)\.yaml|\.pnpmfile\.cjs|yarn\.lock"
    r"|\.npmrc|\.yarnrc(?:\.yml)?|patches/[^/]+\.patch)$"
)

_NPM_LOCKS = ("package-lock.json", "npm-shrinkwrap.json")
_LOCKS = (*_NPM_LOCKS, "pnpm-lock.yaml", "yarn.lock")
_DECIDE_WHAT_LOADS = (
    *DEPENDENCY_KEYS,
    *"overrides resolutions pnpm workspaces packageManager type main exports imports".split(),
)
# The remaining keys describe the package, or configure its tools.
_ALSO_STEER_AN_INSTALL = (
    "name bin directories files config engines os cpu prisma dependenciesMeta peerDependenciesMeta installConfig"
).split()


def dependencies_in(path: str, text: str) -> list[object] | None:
    if (name := posixpath.basename(path)) not in (MANIFEST, *_NPM_LOCKS):
        return None
    if (content := _parsed(text)) is None:
        return [text]
    if name == MANIFEST:
        return [*map(content.get, _DECIDE_WHAT_LOADS), _scripts_started(content, " ".join(INSTALL_SCRIPTS))]
    # npm repeats the versions of the repository's own packages in its lock file.
    packages = {
        place: entry if "node_modules/" in place else table(entry) | {"version": ""}
        for place, entry in table(content, "packages").items()
    }
    return [content | {"version": "", "packages": packages}]


def setup_inputs(project: Project, tree: Tree, paths: Sequence[str]) -> dict[str, str]:
    apart = _installed_apart(project, tree, paths)
    paths = [path for path in paths if not path.startswith(apart)]
    wanted = (path for path in paths if posixpath.basename(path) in (MANIFEST, *_NPM_LOCKS))
    texts = {path: content.decode("utf-8-sig", errors="replace") for path, content in tree.read_many(wanted).items()}
    manifests = {path: _parsed(text) or {} for path, text in texts.items() if posixpath.basename(path) == MANIFEST}
    # A script may start those of another package, as `pnpm -r build` does.
    commands, earlier = " ".join([project.setup or "", *INSTALL_SCRIPTS]), ""
    while commands != earlier:
        started = (text for each in manifests.values() for text in _scripts_started(each, commands).values())
        earlier, commands = commands, " ".join([commands, *(text for text in started if text not in commands)])
    inputs = {path: tree.files[path].blob for path in paths}
    for path, text in texts.items():
        manifest = manifests.get(path, {})
        steering = [*map(manifest.get, _ALSO_STEER_AN_INSTALL), _scripts_started(manifest, commands)]
        inputs[path] = json.dumps([dependencies_in(path, text), steering])
    return inputs


def _installed_apart(project: Project, tree: Tree, paths: Sequence[str]) -> tuple[str, ...]:
    """The folders with a lock file of their own that nothing leads the setup to, such as an example or a submodule."""
    root = posixpath.normpath(project.setup_folder or project.path)
    locked = {posixpath.dirname(path) for path in paths if posixpath.basename(path) in _LOCKS}
    own_lock = [
        path for path in paths if posixpath.basename(path) in _LOCKS and (posixpath.dirname(path) or ".") == root
    ]
    if not own_lock:
        return ()
    # A lock file names the members of its workspace, and each package that comes from a folder.
    read = [
        *own_lock,
        *(path for path in paths if posixpath.dirname(path) not in locked),
        posixpath.normpath(f"{root}/{MANIFEST}"),
    ]
    named = b" ".join([(project.setup or "").encode(), *tree.read_many(read).values()])
    inner = (folder for folder in locked if folder and not f"{root}/".startswith(f"{folder}/"))
    return tuple(f"{folder}/" for folder in inner if posixpath.basename(folder).encode() not in named)


def _parsed(text: str) -> dict[str, Any] | None:
    try:
        return table(json.loads(text or "{}"))
    except (ValueError, RecursionError):
        return None


def _scripts_started(manifest: Mapping[str, Any], commands: str) -> dict[str, str]:
    """Those that the commands name, with their `pre` and `post` scripts and all that these name in turn."""
    scripts, started = table(manifest, "scripts"), dict[str, str]()
    waiting = [commands]
    while waiting:
        for word in re.findall(r"[\w:.*-]+", waiting.pop()):
            # `run-s` takes patterns such as `build:*`.
            names = [name for name in scripts if name.startswith(word.partition("*")[0])] if ":*" in word else [word]
            for name in (prefix + each for each in names for prefix in ("pre", "", "post")):
                if name in scripts and name not in started:
                    started[name] = str(scripts[name])
                    waiting.append(started[name])
    return dict(sorted(started.items()))
