"""An index of the code: its symbols, its tables, the places that use them, and a ranked search by words."""

from harness.index.index import CodeLocation, Hit, Index, TableUse
from harness.languages.facts import Symbol

__all__ = ["CodeLocation", "Hit", "Index", "Symbol", "TableUse"]
