"""How much the harness's peak memory grows when a command prints 200 MB.

python benchmarks/output_memory.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from app.demo.scripted_model import Script, ScriptedModel, call

MEGABYTES = 200
RUN = """
import resource, sys
from harness import Agent, AgentOptions
Agent(AgentOptions(project=sys.argv[1], record=False)).run("Make main.py print a greeting")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def peak_megabytes(command: str) -> float:
    script = Script(writer=[call("run_command", command=command)])
    with ScriptedModel(script) as model, tempfile.TemporaryDirectory() as project:
        Path(project, "main.py").write_text("")
        printed = subprocess.check_output([sys.executable, "-c", RUN, project], env=os.environ | model.environment)
        if not model.requests[-1].results[0].endswith("[exit status 0]"):
            sys.exit(f"`{command}` did not run to its end")
    return int(printed) / 1024


def main() -> None:
    quiet = peak_megabytes("echo hello")
    print(f"quiet command: {quiet:.1f} MB")
    for name, source in (("many lines", "yes"), ("one line", "cat /dev/zero")):
        loud = peak_megabytes(f"{source} | head -c {MEGABYTES}M")
        print(f"{MEGABYTES} MB in {name}: {loud:.1f} MB ({loud - quiet:+.1f})")


if __name__ == "__main__":
    main()
