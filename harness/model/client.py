"""Asks the model within a budget, and recovers from what can be recovered from."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from time import sleep
from urllib.parse import urlsplit

from pydantic import ValidationError

from harness.core.budget import Budget, Stop, Tokens
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.core.trace import Trace
from harness.model.api import Json, ModelApi, reported_tokens
from harness.model.chat import Chat
from harness.model.endpoint import OPENAI_URL, EndpointError, FailureKind, ModelEndpoint, failure_in
from harness.model.prices import CAUTIOUS_PRICE, Prices
from harness.model.responses import Responses
from harness.model.transcript import ModelReply, ToolSpec, Transcript

_RETRY_PAUSES = (0.5, 2.0, 6.0, 15.0)
_RETRIES_BEFORE_FIRST_ANSWER = 2
# A rate limit's window is a minute, and other callers may use up the next one.
_LIMIT_PAUSES = (1.0, 4.0, 15.0, 45.0, 60.0)
_OVERFLOW_RETRIES = 3
_FIRST_CALL_SECONDS = 300.0
_MOST_OUTPUT_TOKENS = 16_000
_LEAST_OUTPUT_TOKENS = 500
# On the high side for code, since the estimate guards the cost limit and the window.
_TOKENS_A_CHARACTER = 0.3

_REMEDIES: dict[FailureKind, str] = {
    "unreachable": "Cannot reach the model at {url} ({detail}). Check OPENAI_BASE_URL and that the server is running.",
    "timeout": "The model at {url} gave {detail}. Try again, or name another in QUERYWRIGHT_FALLBACK_MODELS.",
    "busy": "The model at {url} kept failing ({detail}). Try again, or name another in QUERYWRIGHT_FALLBACK_MODELS.",
    "limited": "The model at {url} stayed at its rate limit ({detail}). "
    "Raise that limit, or name another model in QUERYWRIGHT_FALLBACK_MODELS.",
    "overflow": "The conversation is too long for the context of {model} even after trimming ({detail}). "
    "Shorten the task, or set QUERYWRIGHT_MODEL to a model with a larger window.",
    "billing": "The model's provider refuses for billing reasons ({detail}). Add credit or raise its spend limit.",
    "key": "The endpoint {url} refused the key ({detail}). Check OPENAI_API_KEY.",
    "model": "The endpoint {url} does not serve the model {model} ({detail}). "
    "Check QUERYWRIGHT_MODEL, OPENAI_BASE_URL and QUERYWRIGHT_API.",
    "rejected": "The endpoint {url} rejected the request ({detail}). Check that {model} supports tool calls.",
}
_OUT_OF_TIME = (
    "The time limit was reached while {model} gave {detail}. Raise it with --max-seconds, or use a faster model."
)
_MISCONFIGURATIONS = ("unreachable", "billing", "key", "model")


class ModelClient:
    def __init__(self, settings: Settings, trace: Trace) -> None:
        """Raises `QuerywrightError` if the settings name no usable model."""
        if not settings.api_key:
            raise QuerywrightError("OPENAI_API_KEY is not set. Set it to your key, or to any text for a local server.")
        if not settings.model:
            raise QuerywrightError("QUERYWRIGHT_MODEL is not set. Set it to a model that can call tools.")
        self._endpoint = ModelEndpoint(
            _checked_url(settings.base_url), _checked_key(settings.api_key.get_secret_value())
        )
        by_openai = self._endpoint.by_openai
        api = settings.api or ("responses" if by_openai else "chat")
        self._api: ModelApi = Responses() if api == "responses" else Chat(by_openai=by_openai)
        # Azure serves other makers' models at the same address, and not all of them through Responses.
        self._may_turn_to_chat = self._endpoint.on_azure and not settings.api
        self._models = [settings.model, *settings.fallback_models]
        self._prices = Prices(settings.price)
        # Looked up now, as loading the table would be slow beside the threads that a run then starts.
        self._unpriced = set(filter(self._prices.is_guess, self._models))
        self._window = settings.context_window
        self._trace = trace
        self._rejected: set[str] = set()
        self._tokens_a_character = _TOKENS_A_CHARACTER
        self._call_seconds = _FIRST_CALL_SECONDS
        self._has_answered = False
        self.gaps: list[str] = []

    @property
    def name(self) -> str:
        return self._models[0]

    def cost_of(self, tokens: Tokens) -> float:
        return self._prices.cost(self.name, tokens)

    def ask(self, transcript: Transcript, tools: Sequence[ToolSpec], budget: Budget) -> ModelReply:
        """Raises `Stop` when the budget or the models give out, and `QuerywrightError` if they never worked."""
        while True:
            rejected = set(self._rejected)
            try:
                return self._ask_with_retries(transcript, tools, budget)
            except EndpointError as failure:
                self._rejected = rejected  # Dropping the optional fields did not help, so send them again.
                if self._may_turn_to_chat and not self._has_answered and failure.kind in ("rejected", "model"):
                    self._api, self._may_turn_to_chat = Chat(by_openai=False), False
                    continue
                message = _REMEDIES[failure.kind].format(url=self._endpoint.name, model=self.name, detail=failure)
                message = self._trace.redact(message)
                if len(self._models) > 1 and failure.kind not in ("billing", "key", "unreachable"):
                    self._add_gap(f"{self._models.pop(0)} failed ({failure}), so {self.name} took over.")
                    self._rejected.clear()
                elif failure.kind in _MISCONFIGURATIONS and not self._has_answered:
                    raise QuerywrightError(message) from failure
                else:
                    raise Stop("model_error", message) from failure

    def _ask_with_retries(self, transcript: Transcript, tools: Sequence[ToolSpec], budget: Budget) -> ModelReply:
        pauses = list(_RETRY_PAUSES if self._has_answered else _RETRY_PAUSES[:_RETRIES_BEFORE_FIRST_ANSWER])
        limit_pauses, overflows = list(_LIMIT_PAUSES), 0
        while True:
            try:
                return self._ask_once(transcript, tools, budget)
            except EndpointError as failure:
                self._trace.write("model_failure", model=self.name, kind=failure.kind, detail=str(failure))
                if failure.kind == "rejected" and self._leave_out_named(failure, transcript):
                    continue
                if failure.kind == "overflow" and overflows < _OVERFLOW_RETRIES:
                    overflows += 1
                    if transcript.shrink(int(transcript.size * 0.6)):
                        continue
                left = limit_pauses if failure.kind == "limited" else pauses
                if failure.kind not in ("unreachable", "timeout", "busy", "limited") or not left:
                    raise
                if failure.kind == "timeout" and budget.seconds_left <= 0:
                    raise Stop("time", _OUT_OF_TIME.format(model=self.name, detail=failure)) from failure
                budget.check()
                pause = max(left.pop(0), failure.retry_after or 0)
                if pause >= budget.seconds_left:
                    raise
                sleep(pause)

    def _ask_once(self, transcript: Transcript, tools: Sequence[ToolSpec], budget: Budget) -> ModelReply:
        most_output = min(_MOST_OUTPUT_TOKENS, self._window // 4)
        tools_size = len(json.dumps([vars(tool) for tool in tools]))
        room = int((self._window - most_output) / _TOKENS_A_CHARACTER) - tools_size
        if transcript.size > room:
            transcript.shrink(room // 2)
        characters = transcript.size + tools_size
        expected = int(characters * self._tokens_a_character)
        request = self._api.request(self.name, transcript, tools, self._rejected)
        request |= self._optional(self._affordable_output(expected, most_output, budget))
        try:
            body = self._endpoint.post(self._api.path, request, min(self._call_seconds, budget.seconds_left))
        except EndpointError as failure:
            if failure.kind == "timeout":
                # The provider bills a call that we stopped waiting for.
                self._charge(Tokens(expected, 0), budget)
                # A slow server would never finish if each try were cut off at the same point.
                self._call_seconds *= 2
            raise
        # Counted before parsing, because a reply that we cannot use is billed all the same.
        if tokens := reported_tokens(self._api, body):
            self._tokens_a_character = max(_TOKENS_A_CHARACTER, tokens.input / characters)
            self._charge(tokens, budget)
        try:
            reply = self._api.reply(self.name, body)
        except ValidationError:
            raise failure_in(body) from None
        if not tokens:
            self._add_gap("The endpoint reported no token usage, so the cost is an estimate.")
            self._charge(Tokens(expected, int(len(json.dumps(body)) * _TOKENS_A_CHARACTER)), budget)
        self._has_answered = True
        return reply

    def _affordable_output(self, input_tokens: int, most: int, budget: Budget) -> int:
        """How many tokens the reply may have without passing the cost limit."""
        budget.check()
        most_cost = self.cost_of(Tokens(input_tokens, most, cache_written=input_tokens))
        if most_cost <= budget.cost_left:
            return most
        least_cost = self.cost_of(Tokens(input_tokens, _LEAST_OUTPUT_TOKENS, cache_written=input_tokens))
        budget.check(least_cost)
        share = (budget.cost_left - least_cost) / (most_cost - least_cost)
        return _LEAST_OUTPUT_TOKENS + int(share * (most - _LEAST_OUTPUT_TOKENS))

    def _optional(self, output_tokens: int) -> Json:
        parameters = self._api.optional(self.name, self._trace.run_id)
        if cap := next((name for name in self._api.output_caps if name not in self._rejected), None):
            parameters[cap] = output_tokens
        return {name: value for name, value in parameters.items() if name not in self._rejected}

    def _leave_out_named(self, failure: EndpointError, transcript: Transcript) -> bool:
        """Stop sending the optional fields that the refusal names, and say whether there were any."""
        optional = {*self._optional(0), *self._api.optional_fields(self.name, transcript)} - self._rejected
        named = {name for name in optional if re.search(rf"\b{re.escape(name)}\b", failure.detail)}
        self._rejected |= named
        return bool(named)

    def _charge(self, tokens: Tokens, budget: Budget) -> None:
        if self.name in self._unpriced:
            self._add_gap(
                f"No price is known for {self.name}, so it was charged at ${CAUTIOUS_PRICE[0]:g} and "
                f"${CAUTIOUS_PRICE[1]:g} a million input and output tokens. Set QUERYWRIGHT_PRICE to correct that."
            )
        cost = self.cost_of(tokens)
        budget.charge(cost, tokens)
        self._trace.write("usage", model=self.name, cost_usd=cost, **asdict(tokens))

    def _add_gap(self, gap: str) -> None:
        if gap not in self.gaps:
            self.gaps.append(gap)


@dataclass
class LazyClient:
    """Connects on first use, so that a run which asks no model needs no key."""

    settings: Settings
    trace: Trace
    _client: ModelClient | None = None

    def connect(self) -> ModelClient:
        self._client = self._client or ModelClient(self.settings, self.trace)
        return self._client

    @property
    def name(self) -> str:
        return self._client.name if self._client else ""

    @property
    def gaps(self) -> list[str]:
        return self._client.gaps if self._client else []


def _checked_url(url: str | None) -> str:
    with suppress(ValueError):
        parts = urlsplit(url or OPENAI_URL)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.geturl()
    raise QuerywrightError("OPENAI_BASE_URL is not a URL. Give one such as http://127.0.0.1:8080/v1.")


def _checked_key(key: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise QuerywrightError("OPENAI_API_KEY holds characters that no key has. Copy it again.")
    return key
