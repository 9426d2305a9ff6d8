"""What a repository needs in order to run, and benches that provide it."""

from harness.project.bench import Bench
from harness.project.config import Config, read_config
from harness.project.detect import detect_projects
from harness.project.plan import Database, Project
from harness.project.schemas import SchemaError
from harness.project.setup import SetupError
from harness.project.workshop import Workshop, open_workshop

__all__ = [
    "Bench",
    "Config",
    "Database",
    "Project",
    "SchemaError",
    "SetupError",
    "Workshop",
    "detect_projects",
    "open_workshop",
    "read_config",
]
