"""A `Project` while it is being detected. The first source that offers a field wins."""

from dataclasses import dataclass

from harness.project.plan import Project

LAYOUT = "the project's files"
"""The origin of what neither the configuration nor CI says."""


@dataclass
class ProjectDraft:
    project: Project

    def offer(self, origin: str, **fields: object) -> None:
        """Fill those fields that no earlier source has. An empty text switches a command off."""
        new = {name: value for name, value in fields.items() if value is not None and not self.has(name)}
        self.update(**{name: None if value == "" else value for name, value in new.items()})
        self.update(origins=self.project.origins | dict.fromkeys(new, origin))

    def has(self, name: str) -> bool:
        return name in self.project.origins

    def update(self, **fields: object) -> None:
        self.project = self.project.model_copy(update=fields)

    def note(self, gap: str) -> None:
        self.update(gaps=[*self.project.gaps, gap])
