import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_two_public_classes_have_one_name():
    files = [path for name in ("harness", "app") for path in (ROOT / name).rglob("*.py") if "sample" not in path.parts]
    names = Counter(name for path in files for name in re.findall(r"(?m)^class ([A-Z]\w*)", path.read_text()))
    assert [name for name, count in names.items() if count > 1] == []
