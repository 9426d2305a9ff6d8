"""What a repository needs in order to run, and test environments that provide it.

Nothing that a repository holds may choose what of the host is mounted, read, written, run or connected to. Code that
takes a path, a program, an address or a variable from one has to keep to these rules:

- A file is read only inside the repository, also after links. Of what a command leaves behind, only regular files are
  read, through no link.
- An environment is an uncommitted folder of the checkout or one that the operator offers, and its Python is one of the
  machine's. A version only picks among real installations and conda-forge's.
- Commands run only in the sandbox. Their variables are set only there, and are never filled from the host's.
- An address only says where a private server answers inside the sandbox. The harness contacts none but the running
  job's own services, and only the operator's settings open a host for the setup.
- System packages are plain names, asked of the host's sources, and none of their scripts runs.
- No psql command is followed to a file or a shell, no submodule is fetched, and no git configuration is read.
"""

from harness.project.config import Config, read_config
from harness.project.detect import detect_projects
from harness.project.plan import Project
from harness.project.prepared import PreparedProject, prepare_project
from harness.project.schemas import SchemaError
from harness.project.setup import SetupError
from harness.project.test_env import TestEnvironment

__all__ = [
    "Config",
    "PreparedProject",
    "Project",
    "SchemaError",
    "SetupError",
    "TestEnvironment",
    "detect_projects",
    "prepare_project",
    "read_config",
]
