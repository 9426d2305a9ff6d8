"""What we read from a script is compared with what bash does with it. `run` stands for any program."""

import subprocess

import pytest

from harness.project.ci.expressions import UNKNOWN
from harness.project.ci.shell import ShellReader
from harness.project.ci.shell_syntax import parse

RUN = r"""run() { echo ".${PWD#$ROOT}: $*" >&3; }; ROOT=$PWD; exec 3>&1 >/dev/null"""
SCRIPTS = {
    "a function that is not called": "f() {\n  run no\n}\nfunction g {\n  run no\n}\nh() ( run no )\nrun yes",
    "a call": 'f() { run "$1" $#; g "$@"; }\nfunction g() { run "$@"; }\nf "a b" c > /dev/null\nrun "$#"',
    "a function's effects": "f() { cd a; A=1; local B=2 C; run $B; }\nB=3 C=4\nf\nrun $A $B $C",
    "a variable for one call": "f() { run $A; }\nA=1\nA=2 f\nf",
    "a function in a subshell": "f() ( cd a; run in )\nf\nrun out",
    "a function defined again": "f() { run no; }\nf() { run yes; }\nf",
    "a function as a condition": "is() { [ $1 = pg ] || return 1; }\nif is my; then run no; fi\nis pg && run yes",
    "return": "f() { run a; return; run no; }\nf\nrun b",
    "case": 'D=pg16\ncase "$D" in\n  my*) run no ;;\n  ch|pg*)\n    run yes\n    ;;\n  *) run no ;;\nesac\nrun end',
    "case's default": "case x in (a) run no;; 'x*') run no;; \"*\") run no;; *) run yes; esac",
    "case of an unset variable": 'case "$1$2" in "") run yes;; *) run no;; esac\ncase $NONE in a) ;; *) run b;; esac',
    "case falls through": "case a in a) run 1;& b) run 2;;& c) run no;; a) run 3;; *) run no;; esac",
    "case in case": "case a in a) case b in a) run no;; b) run 1;; esac; run 2;; b) run no;; esac",
    "if": 'A=b\nif [ "$A" = a ]; then run no\nelif test $A != b; then run no\nelif [[ $A == b* ]]; then run yes\nfi',
    "else": "if false; then if true; then run no; else run no; fi; else run yes; fi",
    "tests": "[ 9 -lt 12 -a ! a = b ] && run 1\n[[ a = b || -z $NONE ]] && run 2\n[[ a && -n '' ]] || run 3",
    "a value that is unsafe to fill in": 'U="a&b"\nif [ -n "$U" ]; then run yes; else run no; fi',
    "and, or": "[ a = b ] && run no || run 1\n[ a = a ] || run no\n! true || run 2\nrun 3 || run no",
    "exit": "if [ a = a ]; then run a; exit 0; fi\nrun no",
    "a guard": "[ -d a ] || exit 1\nif [ -f none ]; then exit; fi\ngrep -qs a none && exit 0\nrun yes",
    "for": 'for a in 1 "2 3"; do for b in x y; do run "$a" $b; done; done\nf() { for a; do run $a; done; }\nf 4 5',
    "break, continue": "for a in 1 2 3 4; do [ $a = 1 ] && continue; run $a; [ $a = 3 ] && break; done\nrun end",
    "a retry": "for a in 1 2 3; do run $a && break; done\nwhile true; do run b; break; done",
    "a loop over options": "f() { while [ $# -gt 0 ]; do case $1 in -d) D=$2; shift 2;; *) shift;; esac; done; }\n"
    "f -v -d pg -q\nrun $D",
    "loops without a turn": "while false; do run no; done\nuntil true; do run no; done\nrun yes",
    "subshells": "A=1\n(cd a; A=2; (cd b && run $A); run $A; exit; run no)\nrun $A\n{ cd a; A=3; }\nrun $A",
    "pushd": "pushd a; run 1; popd; run 2; cd a/b; cd -; run 3",
    "here-documents": "cat <<EOF\nrun no\nEOF\ncat <<-'A B' && run 1\n\tfi ' (\n\tA B\nrun 2",
    "a here-document in a block": "if false; then cat >/dev/null <<E; run no\nfi\nE\nrun no\nelse run 1; fi\nrun 2",
    "a here-document in a loop": "for a in 1 2; do\ncat 2>&1 <<E | cat\ndone\nE\nrun $a\ndone",
    "a here-document in a variable": 'A="$(cat <<E\nrun no\nE\n)"\nrun yes',
    "a counting loop": "for ((a = 0; a < 3; a++)); do run a && break; done",
    "arrays": 'A=(x "y z")\nA+=(w)\nrun "${A[@]}" "${A[1]}" $A',
    "variables": "A=a; A+=b; E=\nrun \"'$A'\" '$A' ${E:-c} ${E-d} ${A:+e} ${E:+f} ${NONE:-$A} \"é $A\" # no",
    "continued lines": 'run a \\\n  b\\\nc "d\\\ne" &&\n  run f',
    "the line after a long pipeline": "true | true | true\nrun a && run b\n\\run c",
    "a background command": "run a & wait\nrun b",
}


def read(script):
    return list(ShellReader(".", {}).read(parse(script)))


def bash(script, folder):
    done = subprocess.run(["bash", "--norc", "-c", script], cwd=folder, env={}, capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_commands_are_those_that_bash_runs(name, tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    expected = bash(f"{RUN}\n{SCRIPTS[name]}", tmp_path).splitlines()
    commands = [command for command in read(SCRIPTS[name]) if command.values[0] == "run"]
    assert expected
    assert [f"{f'./{each.folder}'.removesuffix('/.')}: {' '.join(each.values[1:])}" for each in commands] == expected


@pytest.mark.parametrize(
    "script",
    [
        'cat <<EOF\n  a "$A" \'$A\' \\$A \\"\n    $A\n\n$(echo "b c")\nEOF',
        "cat <<'EOF'\n$A 'b' \\\nEOF",
        "cat <<-EOF\n\t\ta\n\t  $A\n\tEOF",
        "cat <<EOF | tr a b\na $A\nEOF",
        "tr a b <<EOF >&1\na\nEOF",
        'cat <<< "$A"',
        "cat<<EOF\na\nEOF",
        "cat <<EOF\n\\c db\na\nEOF",
        "cat <<END # it's SQL\n\nBEGIN\n  END;\nENDED\nEND",
        "cat <<A - /dev/fd/3 3<<'B'\na\n$A\nA\nb << c\nB",
        "cat <<\\EOF \\\n  -n\n$A\nEOF",
        "echo 'a <<EOF' $((1 << 2))",
    ],
)
def test_a_command_keeps_its_here_document_when_it_is_wrapped(script, tmp_path):
    (command,) = read(f"A=1\n{script}")
    assert bash(f"(cd . && {command.text})", tmp_path) == bash(f"A=1\n{script}", tmp_path)


@pytest.mark.parametrize(
    ("script", "run"),
    [
        ("if [ -f x ]; then run a; else run b; fi", ["run a"]),
        ("command -v uv || run a", ["run a"]),
        (f"case {UNKNOWN} in a) run a;; *) run b;; esac\nrun c", ["run c"]),
        (f"[ {UNKNOWN} != a ] && exit 0\nrun a", ["run a"]),
        ("while read line; do run $line; done < x\nrun a", ["run a"]),
        ("f() { run a; f; }\nf", ["run a"]),
        ("while true; do run a; done", ["run a"]),
        ("run a\nfi )\nrun b", ["run a", "run b"]),
    ],
)
def test_what_only_a_real_run_could_decide(script, run):
    assert [command.text for command in read(script) if command.words[0] == "run"] == run


def test_variables_for_later_steps():
    shell = ShellReader(".", {})
    script = """
        echo "A=1" >> $GITHUB_ENV
        { echo B=2; echo "C=$(date)"; } >> "$GITHUB_ENV"
        cat >> "${GITHUB_ENV}" <<EOF\nD=4\nE=5 6\nEOF
    """
    assert list(shell.read(parse(script))) == []
    assert shell.exported == {"A": "1", "B": "2", "C": UNKNOWN, "D": "4", "E": "5 6"}
