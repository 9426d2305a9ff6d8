"""The client against what particular providers demand."""

import os
import socket
from itertools import pairwise
from urllib.parse import urlsplit

import psutil
import pytest

from app.demo.scripted_model import Call, Raw, Say, call
from app.doctor.machine import examine_model
from harness.core.budget import Stop
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.model.client import ModelClient
from harness.model.transcript import Turn
from tests.model.support import LOOK, TOOLS, completion, conversation, error, roomy
from tests.support import QUIET

GEMINI, CLAUDE = "gemini-3-pro", "anthropic/claude-sonnet-4.5"


def converse(client, turns, result="seen"):
    transcript, budget = conversation(), roomy()
    for _ in range(turns):
        reply = client.ask(transcript, TOOLS, budget)
        transcript.turns.append(Turn(reply, [result] * len(reply.calls)))
    return budget


def test_signed_calls_go_back_with_their_signatures(connect):
    two, broken = Say(calls=[Call("look", "{}")] * 2), Say(calls=[Call("look", "{not JSON")])
    client, model = connect(two, broken, LOOK, model=GEMINI)

    converse(client, 3)

    assert len(model.requests) == 3
    assert "skip_thought_signature_validator" not in str(model.requests[-1].body)


def test_a_fallback_that_signs_takes_over_unsigned_calls(connect):
    client, _ = connect(LOOK, error(404, "gone"), LOOK, LOOK, fallback_models=[GEMINI])

    assert len(converse(client, 3).calls) == 3 and client.name == GEMINI


@pytest.mark.parametrize(
    "fields",
    [
        {"content": "a", "reasoning_content": ""},
        {"content": "a", "reasoning": "thought", "reasoning_details": [{"data": "x"}], "not_yet_invented": {"a": 1}},
        {"content": [{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "a"}]},
    ],
)
def test_an_assistant_message_goes_back_with_all_its_fields(connect, fields):
    client, model = connect(completion(role="assistant", refusal=None, **fields), LOOK)
    transcript = conversation()
    transcript.turns.append(Turn(reply := client.ask(transcript, TOOLS, roomy())))
    client.ask(transcript, TOOLS, roomy())

    assert (reply.text, model.requests[1].messages[2]) == ("a", {"role": "assistant", **fields})


def test_a_field_that_the_endpoint_does_not_take_back_is_left_out_from_then_on(connect):
    def strict(request):
        if any("reasoning" in message for message in request.messages):
            return error(400, "'messages.2' : property 'reasoning' is unsupported")
        return completion(content="a", reasoning="thought", signature="kept")

    client, model = connect(*[strict] * 5)

    converse(client, 3)

    assert len(model.requests) == 4
    assert model.requests[-1].messages[-1] == {"role": "assistant", "content": "a", "signature": "kept"}


def test_a_field_stays_if_leaving_it_out_did_not_help(connect):
    thought, complaint = completion(content="a", reasoning_content="hm"), error(400, "Bad reasoning_content")
    client, model = connect(thought, complaint, complaint, thought, LOOK)
    with pytest.raises(Stop, match="Bad reasoning_content"):
        converse(client, 2)

    converse(client, 2)

    assert model.requests[-1].messages[2]["reasoning_content"] == "hm"


def test_the_doctor_makes_a_second_turn(scripted):
    ready = call("report_ready", word="ready")
    model = scripted(other=[ready, Say("Done."), ready, error(400, "The history is invalid")])

    good, bad = (examine_model(Settings(model=GEMINI)) for _ in range(2))

    assert (good.state, len(model.requests[1].results)) == ("ok", 1)
    assert bad.state == "missing" and "second turn" in bad.detail and "history is invalid" in bad.detail


@pytest.mark.parametrize("calls", [1, 30])
def test_claude_reads_each_earlier_request_from_its_cache(connect, calls):
    client, _ = connect(*[Say(calls=[Call("look", "{}")] * calls)] * 5, model=CLAUDE)

    usage = converse(client, 5, "x" * (9000 // calls)).calls

    assert usage[1].cache_written > 2000
    for earlier, later in pairwise(usage[1:]):
        assert later.cached == earlier.cached + earlier.cache_written


def test_no_cache_mark_is_put_on_an_empty_result_or_sent_to_other_models(connect):
    for name, marked in ((CLAUDE, True), ("llama", False)):
        client, model = connect(LOOK, LOOK, model=name)
        converse(client, 2, "")
        assert ["cache_control" in str(request.body) for request in model.requests] == [marked] * 2


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_gateway_that_refuses_cache_marks_is_asked_without_them(connect, api):
    def picky(request):
        return (
            error(400, "cache_control: Extra inputs are not permitted")
            if "cache_control" in str(request.body)
            else LOOK
        )

    client, model = connect(*[picky] * 3, model=CLAUDE, api=api)

    assert len(converse(client, 2).calls) == 2 and len(model.requests) == 3


@pytest.mark.parametrize(
    ("price", "cached", "written"), [("3,15", 3, 3.75), ("3,15,0.3", 0.3, 3.75), ("3,15,0,6", 0, 6)]
)
def test_a_stated_price_may_have_rates_for_the_cache(scripted, monkeypatch, price, cached, written):
    details = {"cached_tokens": 8000, "cache_write_tokens": 1500}
    usage = {"prompt_tokens": 10_000, "completion_tokens": 100, "prompt_tokens_details": details}
    scripted(other=[completion(usage, content="a")])
    monkeypatch.setenv("QUERYWRIGHT_PRICE", price)

    budget = converse(ModelClient(Settings.load(), QUIET), 1)

    assert budget.cost == pytest.approx((500 * 3 + 8000 * cached + 1500 * written + 100 * 15) / 1e6)


@pytest.mark.parametrize("price", ["3", "3,15,1,1,1", "3,15,-1", "3,15,nan"])
def test_a_price_of_another_shape_is_refused(monkeypatch, price):
    monkeypatch.setenv("QUERYWRIGHT_PRICE", price)
    with pytest.raises(QuerywrightError, match=r"QUERYWRIGHT_PRICE .*input,output"):
        Settings.load()


def test_thinking_that_only_the_total_counts_is_paid_for(connect):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 1100}
    client, _ = connect(completion(usage, content="a"))

    assert converse(client, 1).calls[0].output == 1000


@pytest.fixture
def named(scripted, monkeypatch):
    """A client for any host's name. The scripted model is its proxy, so the name is never looked up."""

    def start(url, *replies):
        model = scripted(other=replies)
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("http_proxy", model.url.removesuffix("/v1"))
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        return ModelClient(Settings.load(), QUIET), model

    return start


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("http://shop.openai.azure.com/openai/v1/", "responses"),
        ("http://shop.services.ai.azure.com/openai/v1/", "responses"),
        ("http://shop.services.ai.azure.com/models/", "chat/completions"),
        ("http://services.ai.azure.com.example.org/openai/v1/", "chat/completions"),
    ],
)
def test_azures_hosts_are_asked_through_responses(named, url, path):
    client, model = named(url, LOOK)

    converse(client, 1)

    assert model.requests[0].path == url + path


def test_a_model_on_azure_that_lacks_responses_is_asked_through_chat(named):
    client, model = named("http://shop.services.ai.azure.com/openai/v1/", error(400, "Unsupported model"), LOOK, LOOK)

    converse(client, 2)

    assert [request.path.rpartition("/")[2] for request in model.requests] == ["responses", *["completions"] * 2]


@pytest.mark.parametrize("earlier_turns", [0, 1])
def test_a_rate_limit_is_waited_out_for_its_whole_minute_and_trims_nothing(connect, pauses, earlier_turns):
    client, model = connect(LOOK, LOOK)
    converse(client, earlier_turns)
    model.provider.clock, model.provider.limited_until = lambda: sum(pauses), 60

    assert client.ask(conversation(12, 5000), TOOLS, roomy(max_seconds=600)).calls

    assert all(request.body == model.requests[-1].body for request in model.requests[earlier_turns:])


@pytest.mark.parametrize(
    "fault",
    [
        error(429, "Slow down", {"Retry-After": "1"}),
        error(429, "Rate limit reached on tokens per min: Limit 30000, Used 29000, Requested 2000"),
        error(400, "ThrottlingException: Too many tokens, please wait before trying again."),
        Raw(200, {"error": {"code": 429, "message": "Too many tokens"}}),
    ],
)
def test_a_rate_limit_that_stays_ends_with_its_own_remedy(connect, pauses, fault):
    client, model = connect(*[fault] * 20)
    with pytest.raises(Stop, match="rate limit"):
        client.ask(conversation(12, 5000), TOOLS, roomy(max_seconds=600))

    assert 60 < sum(pauses) < 180 and model.requests[0].body == model.requests[-1].body


def test_a_request_that_no_minutes_limit_could_hold_is_trimmed(connect, pauses):
    client, model = connect(error(429, "Request too large on tokens per min: Limit 30000, Requested 40000."), LOOK)

    client.ask(conversation(12, 5000), TOOLS, roomy())

    assert not pauses and len(model.requests[1].text) < len(model.requests[0].text)


@pytest.mark.parametrize("through_proxy", [False, True])
def test_a_connection_that_waits_for_a_reply_is_kept_alive(connect, named, through_proxy):
    seen = []

    def look_at_the_waiting_socket(_):
        port = urlsplit(model.url).port
        (ours,) = (each for each in psutil.Process().net_connections() if each.raddr and each.raddr.port == port)
        with socket.socket(fileno=os.dup(ours.fd)) as waiting:
            seen.append(waiting.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
            seen.append(waiting.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE))
        return LOOK

    step = look_at_the_waiting_socket
    client, model = named("http://model.invalid/v1", step) if through_proxy else connect(step)

    converse(client, 1)

    assert seen[0] and seen[1] <= 60
