"""Which table each model stands for. That takes the whole tree, since a Django model may inherit from any file."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.index.facts import Facts, Model

_DJANGO_BASES = frozenset({"models.Model", "django.db.models.Model", "Model", "AbstractUser", "AbstractBaseUser"})


@dataclass(frozen=True)
class Mapped:
    path: str
    model: Model
    table: str


class Models:
    def __init__(self, files: Mapping[str, Facts]) -> None:
        classes = [(path, model) for path, facts in files.items() for model in facts.models]
        django = _django_classes([(path, model) for path, model in classes if "django" in files[path].terms], classes)
        self.mapped = [
            Mapped(path, model, model.table or f"{model.app_label or _app(path)}_{model.name}".lower())
            for path, model in classes
            if model.has_table and (model.table or (path, model) in django)
        ]
        self._by_name: dict[str, list[Mapped]] = defaultdict(list)
        for each in self.mapped:
            self._by_name[each.model.name].append(each)

    def table_of(self, name: str, used_in: str) -> str | None:
        """Of several models with one name, the nearest is taken to be meant."""
        candidates = self._by_name.get(name)
        return max(candidates, key=lambda each: _shared_parts(each.path, used_in)).table if candidates else None


def _django_classes(near_django: list[tuple[str, Model]], classes: list[tuple[str, Model]]) -> set[tuple[str, Model]]:
    heirs = defaultdict(list)
    # Elsewhere, a view or a form may inherit from a mixin that has the same name as a model's.
    for path, model in (each for each in classes if "models" in each[0]):
        for base in model.bases:
            heirs[base.rpartition(".")[2]].append((path, model))
    pending = [(path, model) for path, model in near_django if _DJANGO_BASES.intersection(model.bases)]
    found = set(pending)
    while pending:
        new = heirs.pop(pending.pop()[1].name, [])
        found.update(new)
        pending += new
    return found


def _app(path: str) -> str:
    folders = PurePosixPath(path).parent.parts
    folders = folders[: folders.index("models")] if "models" in folders else folders
    return folders[-1] if folders else ""


def _shared_parts(first: str, second: str) -> int:
    pairs = list(zip(first.split("/"), second.split("/"), strict=False))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))
