import pytest

from harness.workspace.tree import SYMLINK, TreeEntry, TreeStore


@pytest.fixture(scope="module")
def tree_of(tmp_path_factory):
    store = TreeStore.create(tmp_path_factory.mktemp("trees") / "store")

    def make(files, links=()):
        with store.index() as index:
            entries = {
                path: TreeEntry(SYMLINK if path in links else "100644", store.add_blob(files[path])) for path in files
            }
            store.set_entries(index, entries)
            return store.write_tree(index)

    return make
