"""Small files that stand for endless work. Without its bound, each of these runs into the test's time limit."""

import json

import pytest

from harness.project.yaml_text import YamlTooLarge, load_yaml, parse_yaml

PATH = ".github/workflows/a.yml"
SOUND = {".github/workflows/b.yml": "jobs: {t: {steps: [{run: python -m unittest}]}}"}
MATRIX = {"strategy": {"matrix": {"a": list(range(16)), "b": list(range(16))}}}


def job(**spec):
    return {PATH: json.dumps({"jobs": {"t": spec}})}


def script(text):
    return job(steps=[{"run": text}])


def nested(first, shape):
    levels = (f"x{n}: &a{n} {shape % ','.join([f'*a{n - 1}'] * 10)}\n" for n in range(1, 10))
    return f"x0: &a0 {first}\n{''.join(levels)}jobs: {{t: {{env: *a9, steps: [{{run: pytest}}]}}}}"


YAML = {
    "lists": nested("[aaaa]", "[%s]"),
    "empty lists": nested("[]", "[%s]"),
    "merges": nested("{A: b}", "{<<: [%s]}"),
    "a cycle": "a: &a {<<: *a}",
    "depth": "[" * 100,
}
ENDLESS = {name: {PATH: text} for name, text in YAML.items()} | {
    "called workflows": job(uses=f"./{PATH}", **MATRIX),
    "actions": job(steps=[{"uses": "./a"}]) | {"a/action.yml": json.dumps({"runs": {"steps": [{"uses": "./a"}] * 99}})},
    "format": script("${{ " + "format('{0}{0}{0}{0}', " * 30 + "'a'" + ")" * 30 + " }}"),
    "variables": script("A=a\n" + "A=$A$A\n" * 60),
    "functions": script("f0() { a; }\n" + "".join(f"f{n + 1}() {{ f{n}; f{n}; }}\n" for n in range(60)) + "f60"),
    "loops": script("for a in 1 2 3 4; do " * 30 + "a; " + "done; " * 30),
    "arrays": script("A=(a)\n" + 'A+=("${A[@]}")\n' * 60),
    "unfinished pipes": script("a | b | c && " * 20_000),
    "unfinished arrays": script("a=( " * 100_000),
    "here-documents": script("a <<E\nE\n" * 20_000),
    "join": script("${{ " + "join(fromJSON('[1,2,3,4,5]'), " * 30 + "'a'" + ")" * 30 + " }}"),
    "scripts": script("bash a.sh") | {"a.sh": "bash a.sh\n" * 99},
    "arguments": script("bash a.sh x") | {"a.sh": "bash a.sh " + '"$@" ' * 99},
    "make's variables": script("make t") | {"Makefile": f"A={'$(A)' * 99}\nt:\n\t$(A)\n"},
    "make's targets": script("make t") | {"Makefile": f"t: {'t ' * 99}\n"},
    "tox's references": script("tox") | {"tox.ini": f"[testenv]\ncommands = {'{[testenv]commands}' * 30}"},
    "tox's factors": script("tox") | {"tox.ini": f"[tox]\nenvlist = {('{0-999}' * 9 + ' ') * 999}"},
}


@pytest.mark.parametrize("name", ENDLESS)
def test_a_workflow_without_end_is_a_gap_and_the_others_are_read(detect, monkeypatch, name):
    monkeypatch.setattr("harness.project.effort.FOR_ONE_FILE", 1_000_000)
    project = detect(ENDLESS[name] | SOUND)
    assert project.test == "python -m unittest"
    assert [gap.partition(" could not be read")[0] for gap in project.gaps] == [PATH]


def test_many_files_share_one_limit(detect, monkeypatch):
    monkeypatch.setattr("harness.project.effort.FOR_ALL_FILES", 100_000)
    files = {f".github/workflows/{number:02}.yml": SOUND[".github/workflows/b.yml"] for number in range(40)}
    unread = [gap.partition(" ")[0] for gap in detect(files).gaps]
    assert 0 < len(unread) < 40
    assert unread == list(files)[-len(unread) :]


def test_a_full_matrix_is_within_the_limit(detect):
    steps = [{"run": "pip install a==${{ matrix.a }} b==${{ matrix.b }}\nls -l $HOME"}] * 3 + [{"run": "pytest"}]
    project = detect(job(steps=steps, **MATRIX))
    assert (project.setup, project.gaps) == ("pip install a==15 b==15", [])


@pytest.mark.parametrize(
    "files",
    [
        job(steps=[{"run": "pytest", "working-directory": "/elsewhere"}]),
        script(f"python {'-X ' * 80}a"),
        {"settings.py": f"import psycopg\n'{'host=' * 80}"},
        {"settings.py": f"import psycopg\na{'.b()' * 900}"},
        {"settings.py": "import psycopg" + "\n" * 900_000},
        {"pyproject.toml": f"a = {'[' * 9000}"},
        {"compose.yml": YAML["merges"], "config.yml": YAML["lists"], "a.py": "import psycopg"},
    ],
    ids=range(7),
)
def test_detection_comes_to_an_end(detect, files):
    assert detect(files | SOUND).test == "python -m unittest"


@pytest.mark.parametrize("read", [load_yaml, parse_yaml])
@pytest.mark.parametrize("name", YAML)
def test_both_readers_of_yaml_refuse(read, name):
    with pytest.raises(YamlTooLarge):
        read(YAML[name])


def test_ordinary_aliases_are_read():
    assert load_yaml("a: &a [3.10]\nb: [*a, *a]") == {"a": ["3.10"], "b": [["3.10"], ["3.10"]]}
