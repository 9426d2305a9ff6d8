"""What a call costs. An unknown model is never free."""

import functools
from dataclasses import dataclass

from harness.core.budget import Tokens

CAUTIOUS_PRICE = (5.0, 25.0)


@dataclass(frozen=True)
class Prices:
    stated: tuple[float, float] | None
    """Dollars a million input and output tokens, if the user gave them."""

    def cost(self, model: str, tokens: Tokens) -> float:
        if not self.stated and (listed := _listed_cost(model, tokens)) is not None:
            return listed
        per_input, per_output = self.stated or CAUTIOUS_PRICE
        return (tokens.input * per_input + tokens.output * per_output) / 1_000_000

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
