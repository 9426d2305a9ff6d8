"""The databases that a project's containers provide, in CI or in a compose file."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from harness.dialects.address import DatabaseAddress
from harness.dialects.installation import LATEST
from harness.dialects.registry import dialects
from harness.project.ci.expressions import UNKNOWN
from harness.project.plan import Redis

_REDIS = re.compile(r"(?:.*/)?(?:redis|valkey|redis-stack(?:-server)?)$")


@dataclass(frozen=True)
class Container:
    image: str
    env: Mapping[str, str]
    host: str
    ports: Mapping[int, int]
    """The port outside for each port inside."""
    source: str
    init_files: Sequence[str] = field(default=())
    """What is mounted into docker-entrypoint-initdb.d."""

    @property
    def repository(self) -> str:
        return re.sub(r":[^/]*$", "", self.image.partition("@")[0]).lower()

    @property
    def in_ci(self) -> bool:
        return self.source.startswith(".github/")

    @property
    def database(self) -> DatabaseAddress | None:
        if not (dialect := next((each for each in dialects() if each.signs.image.match(self.repository)), None)):
            return None
        tag = self.image.partition("@")[0][len(self.repository) + 1 :]
        inside = dialect.in_container(self.repository, tag, self._setting)
        port, version = self.ports.get(inside.port, inside.port), inside.version or self._floating_version
        return inside.model_copy(update={"host": self.host, "port": port, "version": version, "source": self.source})

    @property
    def redis(self) -> Redis | None:
        return Redis(host=self.host, port=self.ports.get(6379, 6379)) if _REDIS.match(self.repository) else None

    @property
    def _floating_version(self) -> str | None:
        """An image without a number is the newest release. An empty or unknown tag stands for no image at all."""
        return None if self.image.endswith(":") or UNKNOWN in self.image else LATEST

    def _setting(self, *names: str) -> str:
        return next((self.env[name] for name in names if UNKNOWN not in self.env.get(name, UNKNOWN)), "")


def published_ports(mappings: Iterable[str]) -> dict[int, int]:
    """Where Docker would choose a port at random, the container's own will do."""
    matches = (re.search(r"(?:(?<![\d.])(\d{2,5}):)?(\d{2,5})(?:/tcp)?$", mapping) for mapping in mappings)
    return {int(match[2]): int(match[1] or match[2]) for match in matches if match}


def container_of_action(action: str, options: Mapping[str, str], source: str) -> Container | None:
    """The container that stands for an action which starts a server, such as action-setup-postgres."""
    name = action.partition("@")[0].lower()
    usual_ports = {each.signs.word: each.default_address.port for each in dialects()} | {"redis": Redis().port}
    if not (image := next((word for word in usual_ports if word in name.partition("/")[2]), None)):
        return None
    version = next((value for key, value in options.items() if "version" in key), "")
    variables = (pair for each in dialects() for pair in each.action_options.items())
    env = {name: options[key] for name, keys in variables for key in keys if key in options}
    port = next((value for key, value in options.items() if key.endswith("port") and value.isdigit()), None)
    ports = {usual_ports[image]: int(port)} if port else {}
    return Container(f"{image}:{version}", env, "localhost", ports, source)


def container_of_docker_run(words: Sequence[str], source: str) -> Container | None:
    env, mappings = {}, []
    for previous, word in zip(["", *words], words, strict=False):
        if previous in ("-e", "--env"):
            env[word.partition("=")[0]] = word.partition("=")[2]
        elif previous in ("-p", "--publish"):
            mappings.append(word)
        elif not word.startswith("-") and previous not in ("--name", "--hostname", "--network", "-v", "--health-cmd"):
            container = Container(word, env, "localhost", published_ports(mappings), source)
            if container.database or container.redis:
                return container
    return None
