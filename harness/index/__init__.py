"""An index of the code: its symbols, its tables, the places that use them, and a ranked search by words."""

from harness.index.facts import Symbol
from harness.index.index import Hit, Index, Place, TableUse

__all__ = ["Hit", "Index", "Place", "Symbol", "TableUse"]
