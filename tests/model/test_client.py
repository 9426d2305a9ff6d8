import json
import threading
import time

import pytest

from app.demo.scripted_model import Call, Raw, Say
from harness.core.budget import Stop
from harness.core.errors import QuerywrightError
from harness.model import client as client_module
from harness.model.transcript import Turn
from tests.model.support import LOOK, TOOLS, completion, conversation, error, roomy

both_protocols = pytest.mark.parametrize("api", ["chat", "responses"])


@both_protocols
def test_a_call_and_its_result_go_back_and_each_request_extends_the_last(connect, api):
    client, model = connect(Say("Looking.", [Call("look", '{"a": 1}')]), Say("Done."), api=api)
    transcript = conversation()
    reply = client.ask(transcript, TOOLS, roomy())
    assert (reply.text, reply.calls[0].name, reply.calls[0].arguments) == ("Looking.", "look", '{"a": 1}')
    transcript.turns.append(Turn(reply, ["seen"], ["a reminder"]))
    assert client.ask(transcript, TOOLS, roomy()).text == "Done."
    first, second = model.requests
    assert first.path == {"chat": "/v1/chat/completions", "responses": "/v1/responses"}[api]
    assert second.messages[: len(first.messages)] == first.messages
    assert (second.results, second.messages[-1]["content"]) == (["seen"], "a reminder")
    if api == "responses":
        assert second.body["store"] is False
        assert second.messages[2] == {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e1"}


def test_cached_tokens_are_a_part_of_the_input_at_their_own_price(connect):
    usage = {"prompt_tokens": 10_000, "completion_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 8000}}
    client, _ = connect(completion(usage, content="a"), model="openai/gpt-4o-mini", price=None)
    client.ask(conversation(), TOOLS, budget := roomy())
    assert budget.cost == pytest.approx((2000 * 0.15 + 8000 * 0.075 + 1000 * 0.6) / 1e6)
    assert client.gaps == []


def test_a_reply_that_cannot_be_parsed_is_still_paid_for(connect):
    broken = Raw(200, {"choices": None, "usage": {"prompt_tokens": 1000, "completion_tokens": 0}})
    client, _ = connect(broken, LOOK, price=(100, 0))
    assert client.ask(conversation(), TOOLS, budget := roomy()).calls
    assert budget.cost > 0.1
    assert len(budget.calls) == 2


@both_protocols
@pytest.mark.parametrize("reply", [Say("a", with_usage=False), Say("a")])
def test_an_unknown_model_is_never_free_and_the_cap_holds(connect, api, reply):
    client, model = connect(*[reply] * 50, price=None, api=api)
    budget = roomy(max_cost=0.1)
    with pytest.raises(Stop) as stop:
        while True:
            client.ask(conversation(5, 2000), TOOLS, budget)
    assert stop.value.reason == "cost"
    assert 0.05 < budget.cost <= 0.1
    assert "QUERYWRIGHT_PRICE" in " ".join(client.gaps)
    last = model.requests[-1].body
    assert last.get("max_tokens", last.get("max_output_tokens")) * 25 / 1e6 < 0.04


def test_usage_of_zero_is_not_believed(connect):
    client, _ = connect(completion({"prompt_tokens": 0, "completion_tokens": 0}, content="a"), price=(1, 1))
    client.ask(conversation(), TOOLS, budget := roomy())
    assert budget.cost > 0


@pytest.mark.parametrize(
    ("limits", "reason"), [({"max_steps": 0}, "steps"), ({"max_seconds": 0}, "time"), ({"max_cost": 1e-9}, "cost")]
)
def test_the_budget_is_checked_before_the_call(connect, limits, reason):
    client, model = connect(LOOK, price=(1, 1))
    with pytest.raises(Stop) as stop:
        client.ask(conversation(), TOOLS, roomy(**limits))
    assert (stop.value.reason, model.requests) == (reason, [])


@pytest.mark.parametrize(
    "wording", ["This model's maximum context length is 8192", "prompt is too long", "exceeds the context window"]
)
def test_endless_overflow_gets_a_few_smaller_retries_and_then_a_clear_stop(connect, wording):
    client, model = connect(*[error(400, wording)] * 20)
    with pytest.raises(Stop, match="too long") as stop:
        client.ask(conversation(12, 5000), TOOLS, roomy())
    sizes = [len(json.dumps(request.body)) for request in model.requests]
    assert stop.value.reason == "model_error"
    assert 2 <= len(sizes) <= 4
    assert sizes == sorted(set(sizes), reverse=True)
    for request in model.requests:
        assert "THE TASK AND LEDGER" in request.text
        assert len(request.results) == sum(len(message.get("tool_calls", ())) for message in request.messages)


def test_old_output_goes_in_one_batch_only_when_the_window_demands_it(connect):
    client, model = connect(*[LOOK] * 30, context_window=16_000)
    transcript = conversation()
    for number in range(30):
        transcript.turns.append(Turn(client.ask(transcript, TOOLS, roomy()), [f"{number}:" + "x" * 3000]))
    pairs = zip(model.requests, model.requests[1:], strict=False)
    trims = sum(later.messages[: len(earlier.messages)] != earlier.messages for earlier, later in pairs)
    assert 1 <= trims <= 3
    assert max(len(json.dumps(request.body)) for request in model.requests) < 16_000 * 4
    assert model.requests[-1].results[-1] == "28:" + "x" * 3000


@pytest.mark.parametrize(
    ("api", "parameter"), [("chat", "max_tokens"), ("responses", "prompt_cache_key"), ("responses", "include")]
)
def test_a_rejected_optional_parameter_is_left_out_from_then_on(connect, api, parameter):
    def picky(request):
        return error(400, f"Unsupported parameter: '{parameter}'") if parameter in request.body else LOOK

    client, model = connect(*[picky] * 5, api=api)
    for _ in range(2):
        assert client.ask(conversation(), TOOLS, roomy()).calls
    assert [parameter in request.body for request in model.requests] == [True, False, False]


@pytest.mark.parametrize("fault", [error(500, "oops"), error(408, "too slow"), error(200, "upstream", code=502)])
def test_passing_faults_are_retried_a_bounded_number_of_times(connect, fault):
    client, model = connect(fault, LOOK, *[fault] * 20)
    assert client.ask(conversation(), TOOLS, roomy()).calls
    with pytest.raises(Stop, match="kept failing"):
        client.ask(conversation(), TOOLS, roomy())
    assert len(model.requests) == 7


def test_a_pause_past_the_deadline_is_not_taken(connect):
    client, model = connect(error(429, "slow down", {"Retry-After": "3600"}), LOOK)
    with pytest.raises(Stop):
        client.ask(conversation(), TOOLS, roomy())
    assert len(model.requests) == 1


def test_a_slow_model_is_given_longer_after_each_timeout(connect, monkeypatch):
    monkeypatch.setattr(client_module, "_FIRST_CALL_SECONDS", 0.2)
    monkeypatch.setattr(client_module, "_RETRIES_BEFORE_FIRST_ANSWER", 4)
    client, _ = connect(*[lambda request: time.sleep(0.3) or LOOK] * 5)
    assert client.ask(conversation(), TOOLS, roomy()).calls


def test_a_silent_endpoint_ends_at_the_deadline_and_is_charged_for(connect):
    released = threading.Event()
    client, _ = connect(lambda request: released.wait(60) and LOOK, price=(1, 1))
    with pytest.raises(Stop, match="gave no answer within") as stop:
        client.ask(conversation(), TOOLS, budget := roomy(max_seconds=0.5, started_at=time.monotonic()))
    released.set()
    assert (stop.value.reason, budget.cost > 0) == ("time", True)


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        (error(429, "quota", type="insufficient_quota"), "Add credit"),
        (error(401, "bad key"), "OPENAI_API_KEY"),
        (error(404, "The model `x` does not exist"), "QUERYWRIGHT_MODEL"),
    ],
)
def test_a_misconfiguration_is_not_retried_and_only_ends_a_run_that_has_begun(connect, fault, remedy):
    client, model = connect(fault, LOOK, fault)
    with pytest.raises(QuerywrightError, match=remedy):
        client.ask(conversation(), TOOLS, roomy())
    client.ask(conversation(), TOOLS, roomy())
    with pytest.raises(Stop, match=remedy):
        client.ask(conversation(), TOOLS, roomy())
    assert len(model.requests) == 3


@both_protocols
def test_a_fallback_takes_over_without_the_first_models_reasoning(connect, api):
    def failing(request):
        return error(503, "down") if request.body["model"] == "scripted" else LOOK

    client, model = connect(LOOK, *[failing] * 10, fallback_models=["spare"], api=api)
    transcript = conversation()
    transcript.turns.append(Turn(client.ask(transcript, TOOLS, roomy()), ["seen"]))
    assert client.ask(transcript, TOOLS, roomy()).model == "spare"
    assert "encrypted_content" not in json.dumps(model.requests[-1].messages)
    assert model.requests[-1].results == ["seen"]
    assert "spare took over" in client.gaps[0]
