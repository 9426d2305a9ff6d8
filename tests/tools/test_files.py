import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.model.transcript import ToolCall
from harness.tools.editing import EditTools, replace_once
from harness.tools.reading import ReadTools
from harness.tools.toolbox import Toolbox
from harness.workspace.checkout import open_checkout
from harness.workspace.files import Folder
from harness.workspace.working_copy import open_working_copy
from tests.support import write_files

FILES = {"a.py": "one\ntwo\ntwo\n", "run.sh": b"echo a\r\necho b", "db/q.sql": "SELECT -1", "blob": b"\0"}


@pytest.fixture
def tool(tmp_path, sandbox):
    source = write_files(tmp_path / "source", FILES)
    (source / "run.sh").chmod(0o755)
    with open_checkout(source) as checkout, open_working_copy(checkout.base) as copy:
        reading, editing = ReadTools(Folder(copy.root), sandbox), EditTools(copy, Folder(copy.root))
        edits = [editing.edit_file, editing.create_file, editing.move_file, editing.delete_file]
        toolbox = Toolbox([reading.read_file, reading.search, *edits])

        def use(name, raw=None, **arguments):
            return toolbox.call(ToolCall("id", name, json.dumps(arguments) if raw is None else raw))

        use.root = copy.root
        yield use


def test_an_edit_keeps_line_ends_the_missing_last_one_and_the_mode(tool):
    assert tool("edit_file", path="run.sh", old="a\necho", new="x\necho y\necho") == "Edited run.sh."
    assert (tool.root / "run.sh").read_bytes() == b"echo x\r\necho y\r\necho b"
    tool("create_file", path="run.sh", content="true\n")
    tool("move_file", path="run.sh", new_path="bin/run.sh")
    assert (tool.root / "bin/run.sh").read_bytes() == b"true\r\n"
    assert os.access(tool.root / "bin/run.sh", os.X_OK)


PIECES = st.lists(st.sampled_from([b"a", b"\r\n", b"\n", b"\xe9", b"\xef\xbb\xbf", "é".encode(), b"\t"])).map(b"".join)


@settings(max_examples=200, derandomize=True, database=None)
@given(head=PIECES, tail=PIECES)
def test_an_edit_changes_no_other_byte_even_when_it_quotes_them(head, tail):
    shown = (head + b"OLD" + tail).decode(errors="replace").replace("\r\n", "\n")
    assert replace_once(head + b"OLD" + tail, shown, shown.replace("OLD", "new")) == head + b"new" + tail


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        *[("read_file", {"path": value}, "`path`") for value in (None, 3, ["a.py"], {"a": 1})],
        ("read_file", {}, "`path`: Field required"),
        ("read_file", {"path": "a.py", "start_line": "first"}, "`start_line`"),
        ("read_file", {"path": "a.py", "lines": 3}, "`lines`"),
        ("read_file", {"path": "a.py", "start_line": 9}, "has 3 lines"),
        ("read_file", {"path": "missing.py"}, "No such file"),
        ("read_file", {"path": "a\0"}, "not a usable path"),
        ("read_file", {"path": "x" * 5000}, "not a usable path"),
        ("read_file", {"path": "blob"}, "binary"),
        ("read_file", {"raw": '{"path": '}, "Invalid JSON"),
        ("read_file", {"raw": "[1]"}, "object"),
        ("create_file", {"path": "b", "content": "\ud800"}, "Invalid JSON"),
        ("create_file", {"path": "a.py/b", "content": ""}, "Not a directory"),
        ("create_file", {"path": "db", "content": ""}, "Not a regular file"),
        ("edit_file", {"path": "a.py", "old": "two", "new": "2"}, "2 times, at lines 2, 3"),
        ("edit_file", {"path": "a.py", "old": " one", "new": "1"}, "closest to its first line is: 'one'"),
        ("edit_file", {"path": "a.py", "old": "", "new": "1"}, "empty"),
        ("move_file", {"path": "a.py", "new_path": "run.sh"}, "already exists"),
        ("search", {"pattern": "("}, "regex parse error"),
        ("browse", {}, "no tool named 'browse'"),
    ],
)
def test_a_bad_call_gets_an_error_that_names_the_cause(tool, name, arguments, words):
    answer = tool(name, **arguments)
    assert answer.startswith("Error: ")
    assert words in answer


def test_no_path_leads_outside_the_copy(tool, tmp_path):
    outside = write_files(tmp_path / "outside", {"key": "private"})
    (tool.root / "link").symlink_to(outside / "key")
    (tool.root / "folder").symlink_to(outside)
    os.mkfifo(tool.root / "pipe")
    for path in (
        "link",
        "folder/key",
        str(outside / "key"),
        os.path.relpath(outside / "key", tool.root),
        ".git/config",
        "pipe",
    ):
        assert tool("read_file", path=path).startswith("Error: ")
        assert tool("create_file", path=path, content="x").startswith("Error: ")
    assert tool("search", pattern="private") == "No match."
    assert tool("delete_file", path="link") == "Deleted link."
    assert (outside / "key").read_text() == "private"


def test_reading_and_searching(tool):
    assert tool("read_file", path="a.py", start_line=2, end_line=2) == "[a.py, lines 2-2 of 3]\ntwo"
    assert tool("search", pattern="-1") == "db/q.sql\n1:SELECT -1"
    assert tool("search", pattern="one", path="a.py", context=1) == "a.py\n1:one\n2-two"
    tool("create_file", path="long.txt", content="a line of text\n" * 10_000)
    assert "read on with start_line=668]" in tool("read_file", path="long.txt")
    assert "read on with start_line=2668]" in tool("read_file", path="long.txt", end_line=9000)


def test_a_long_file_of_code_comes_as_an_outline_unless_lines_are_asked_for(tool):
    body = "        x = 1\n" * 500
    tool("create_file", path="b.py", content=f"import os\nclass A:\n    def f(self):\n{body}    def g(self):\n{body}")
    lines = tool("read_file", path="b.py").splitlines()
    assert lines[1:2] + lines[3:] == ["import os", "2-1004 A", "3-503 .f", "504-1004 .g"]
    assert tool("read_file", path="b.py", start_line=1, end_line=1004).count("x = 1") == 1000
