"""A conda channel in a folder, so that tests fetch real packages without a network."""

import hashlib
import io
import json
import tarfile
from pathlib import Path


def make_channel(folder: Path, packages: dict[str, dict[str, str]], depends: dict[str, list[str]] | None = None) -> str:
    """`packages` maps "name version" to its programs, each a path and a text. Gives the channel's URL."""
    (folder / "noarch").mkdir(parents=True)
    listed = {}
    for package, files in packages.items():
        name, version = package.split()
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": "noarch"}
        index |= {"noarch": "generic", "depends": (depends or {}).get(name, [])}
        paths = {"paths_version": 1, "paths": [{"_path": path, "path_type": "hardlink"} for path in files]}
        archive = folder / "noarch" / f"{name}-{version}-0.tar.bz2"
        with tarfile.open(archive, "w:bz2") as tar:
            for path, text in {
                "info/index.json": json.dumps(index),
                "info/paths.json": json.dumps(paths),
                **files,
            }.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(text.encode()), 0o755
                tar.addfile(member, io.BytesIO(text.encode()))
        data = archive.read_bytes()
        listed[archive.name] = index | {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
    (folder / "noarch/repodata.json").write_text(json.dumps({"info": {"subdir": "noarch"}, "packages": listed}))
    return folder.as_uri()
