"""An index of the code: its symbols, its tables, the places that use them, and a ranked search by words.

It goes by names and not by types. So it misses a write through an instance, a table that is reached through a relation,
and a table whose name is computed. Search uses no embeddings, since reranking with them found no more of the files that
real fixes changed. `benchmarks/index_search.py` measures that.
"""

from harness.index.index import CodeLocation, Hit, Index, TableUse
from harness.languages.facts import Symbol

__all__ = ["CodeLocation", "Hit", "Index", "Symbol", "TableUse"]
