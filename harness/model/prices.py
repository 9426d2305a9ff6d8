"""What a call costs. An unknown model is never free."""

import functools
from dataclasses import dataclass

from harness.core.budget import Tokens

CAUTIOUS_PRICE = (5.0, 25.0)
# What Anthropic and OpenAI add for input that is written to the cache.
_CACHE_WRITE_FACTOR = 1.25


@dataclass(frozen=True)
class Prices:
    stated: tuple[float, ...] | None
    """If the user gave them, dollars a million tokens: input, output, and perhaps cached and written to the cache."""

    def cost(self, model: str, tokens: Tokens) -> float:
        if not self.stated and (listed := _listed_cost(model, tokens)) is not None:
            return listed
        given = self.stated or CAUTIOUS_PRICE
        defaults = (given[0], given[1], given[0], given[0] * _CACHE_WRITE_FACTOR)
        rates = (*given, *defaults[len(given) :])
        plain = tokens.input - tokens.cached - tokens.cache_written
        counts = (plain, tokens.output, tokens.cached, tokens.cache_written)
        return sum(count * rate for count, rate in zip(counts, rates, strict=True)) / 1_000_000

    def is_guess(self, model: str) -> bool:
        return not self.stated and _listed_cost(model, Tokens(1000, 1000)) is None


@functools.lru_cache
def _listed_cost(model: str, tokens: Tokens) -> float | None:
    import genai_prices  # a quarter of a second, which a stated price saves

    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_written,
    )
    try:
        # Gateways put the maker before the name, as in openai/gpt-5.5.
        return float(genai_prices.calc_price(usage, model.rpartition("/")[2]).total_price) or None
    except LookupError:
        return None
