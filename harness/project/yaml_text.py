"""Reads a repository's YAML within limits. Nested aliases let a few lines stand for gigabytes."""

import yaml

from harness.project.effort import spend

MOST_EXPANDED_CHARACTERS = 2_000_000
MOST_NESTING = 64
# What a node costs besides its text, so that aliases of empty lists count too.
_NODE_CHARACTERS = 8


class YamlTooLarge(yaml.YAMLError):
    """The text is past a limit. It may be valid YAML all the same."""


class _BoundedLoader(yaml.BaseLoader):
    """Measures the document as it is parsed, with each alias counted at the size of what it stands for."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._size = 0
        self._size_by_aliases = 0
        self._anchored: dict[str, int] = {}
        self._open: list[tuple[str | None, int]] = []

    def get_event(self) -> yaml.Event:
        event: yaml.Event = super().get_event()  # type: ignore[no-untyped-call]
        spend(items=3)
        if isinstance(event, yaml.AliasEvent):
            self._count_alias(event.anchor or "")
        elif isinstance(event, yaml.NodeEvent):
            self._open.append((event.anchor, self._size))
            self._size += _NODE_CHARACTERS + len(getattr(event, "value", ""))
            if len(self._open) > MOST_NESTING:
                raise YamlTooLarge(f"It is nested more than {MOST_NESTING} levels deep.")
        if isinstance(event, yaml.ScalarEvent | yaml.CollectionEndEvent):
            anchor, start = self._open.pop()
            if anchor:
                self._anchored[anchor] = self._size - start
        return event

    def _count_alias(self, name: str) -> None:
        if any(anchor == name for anchor, _ in self._open):
            raise YamlTooLarge(f"The alias *{name} holds itself.")
        self._size += self._anchored.get(name, 0)
        self._size_by_aliases += self._anchored.get(name, 0)
        if self._size_by_aliases > MOST_EXPANDED_CHARACTERS:
            raise YamlTooLarge(f"Its aliases stand for more than {MOST_EXPANDED_CHARACTERS:,} characters.")


def load_yaml(text: str) -> object:
    """The document, with every scalar as the text that was typed, so that 3.10 is not 3.1 and `on` is not true."""
    return yaml.load(text, _BoundedLoader)


def parse_yaml(text: str) -> list[yaml.Event]:
    """Checks the syntax alone, of any number of documents."""
    return list(yaml.parse(text, _BoundedLoader))
