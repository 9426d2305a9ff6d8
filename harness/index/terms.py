"""Text as search terms, and how well some terms answer a search (BM25)."""

import functools
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

_IDENTIFIER = re.compile(r"[^\W\d]\w+")
_PART = re.compile(r"[A-Z]{2,}(?![a-z])|[^\W\d_][^\W\d_A-Z]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ions?|ies|ied|ing|ed|es|(?<!s)s|e|y)$")
_STOP_WORDS = frozenset(
    "an and are as at be but by can do does for from has have if in is it its no not of on or should so that the then "
    "there this to was we were when which while will with".split()
)
# The customary values.
_SATURATION = 1.2
_LENGTH_DISCOUNT = 0.75


def terms_of(text: str) -> dict[str, int]:
    counts: dict[str, int] = {}
    for identifier, count in Counter(_IDENTIFIER.findall(text)).items():
        for term in _terms(identifier):
            counts[term] = counts.get(term, 0) + count
    return counts


@functools.lru_cache(maxsize=2**16)
def _terms(identifier: str) -> tuple[str, ...]:
    """`addChildren` and `add_children` give the same: each word's stem, and the whole."""
    words = [part.lower() for part in _PART.findall(identifier)]
    stems = [_ENDING.sub("", word) for word in words if word not in _STOP_WORDS]
    return (*stems, "_".join(words)) if len(words) > 1 else tuple(stems)


class Scorer:
    """A word counts for more the fewer of the documents hold it."""

    def __init__(self, words: str, documents: Sequence[Mapping[str, int]]) -> None:
        holders = {term: sum(term in document for document in documents) for term in terms_of(words)}
        self._weights = {term: math.log(1 + (len(documents) - n + 0.5) / (n + 0.5)) for term, n in holders.items()}

    def scores(self, documents: Sequence[Mapping[str, int]]) -> list[float]:
        lengths = [sum(document.values()) for document in documents]
        usual = max(1.0, sum(lengths) / max(1, len(lengths)))
        return [self._score(document, length / usual) for document, length in zip(documents, lengths, strict=True)]

    def _score(self, document: Mapping[str, int], relative_length: float) -> float:
        damping = _SATURATION * (1 - _LENGTH_DISCOUNT + _LENGTH_DISCOUNT * relative_length)
        counts = ((weight, document.get(term, 0)) for term, weight in self._weights.items())
        return sum(weight * count / (count + damping) for weight, count in counts)
