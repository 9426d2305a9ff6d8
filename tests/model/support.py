from app.demo.scripted_model import Raw, call
from harness.core.budget import Budget
from harness.model.transcript import ModelReply, ToolCall, ToolSpec, Transcript, Turn

TOOLS = [ToolSpec("look", "Look.", {"type": "object", "properties": {}})]
LOOK = call("look")


def roomy(**limits):
    return Budget(**{"max_cost": 10, "max_seconds": 60, "max_steps": 100, **limits})


def conversation(turns=0, size=10):
    history = [Turn(ModelReply("", (ToolCall(f"c{n}", "look", "{}"),)), [f"{n}" + "x" * size]) for n in range(turns)]
    return Transcript("Be useful.", "THE TASK AND LEDGER", "files " * 50, history)


def error(status, message, headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


def completion(usage=None, **message):
    return Raw(200, {"choices": [{"message": message}], "usage": usage})
