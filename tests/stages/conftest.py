import pytest

from harness.workspace.tree import SYMLINK, TreeEntry, TreeStore


@pytest.fixture(scope="module")
def tree_of(tmp_path_factory):
    store = TreeStore.create(tmp_path_factory.mktemp("trees") / "store")

    def make(files, links=()):
        modes = {path: SYMLINK if path in links else "100644" for path in files}
        return store.tree_of({path: TreeEntry(modes[path], store.add_blob(files[path])) for path in files})

    return make
