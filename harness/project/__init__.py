"""What a repository needs in order to run, and test environments that provide it."""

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
