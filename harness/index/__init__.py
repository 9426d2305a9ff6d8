"""An index of the code: its symbols, its tables, the places that use them, and a ranked search by words."""

from harness.index.facts import Symbol
from harness.index.index import CodeLocation, Hit, Index, TableUse

__all__ = ["CodeLocation", "Hit", "Index", "Symbol", "TableUse"]
