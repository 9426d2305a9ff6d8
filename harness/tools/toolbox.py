"""Turns plain functions into tools. A tool's schema and its validator both come from the function's signature."""

import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, Generic, TypeVar, cast

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError, create_model, model_validator
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from harness.core.errors import QuerywrightError, ToolError
from harness.core.text import squeeze
from harness.model.transcript import ToolCall, ToolSpec

FAILED = "Error: "
"""How the result of a call that failed begins."""


class StageAnswer(BaseModel):
    """The tool with which the model ends a stage. It runs nothing: its arguments go to the stage.

    A subclass's docstring is what the model is told about the tool.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    tool: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        """Models often send null for an argument that they mean to leave out."""
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given


AnswerT = TypeVar("AnswerT", bound=StageAnswer)


class Toolbox(Generic[AnswerT]):
    def __init__(
        self,
        functions: Sequence[Callable[..., str]],
        answer: type[AnswerT] | None = None,
        listed: Sequence[ToolSpec] = (),
    ) -> None:
        """The model is shown `listed` first, and then those of the stage's own tools that it lacks.

        Stages share a provider's cache only if they list the same tools. Only a stage's own can be called.
        """
        self.answer_tool = answer.tool if answer else None
        self._functions = {function.__name__: function for function in functions}
        self._parameters = {name: _parameters(function) for name, function in self._functions.items()}
        self._parameters |= {answer.tool: answer} if answer else {}
        names = {spec.name for spec in listed}
        self.specs = [*listed, *(_spec(name, each) for name, each in self._parameters.items() if name not in names)]

    def call(self, call: ToolCall) -> str | AnswerT:
        """The text for the model, or its answer for the stage."""
        try:
            if call.name not in self._parameters:
                raise ToolError(f"You have no tool named {call.name!r}. Use one of: {', '.join(self._parameters)}.")
            arguments, function = self._arguments(call), self._functions.get(call.name)
            return function(**dict(arguments)) if function else cast(AnswerT, arguments)
        except (ToolError, QuerywrightError) as error:
            return f"{FAILED}{error}"

    def _arguments(self, call: ToolCall) -> BaseModel:
        parameters = self._parameters[call.name]
        try:
            return parameters.model_validate_json(call.arguments.strip().encode(errors="replace") or b"{}")
        except ValidationError as error:
            problems = [
                f"`{'.'.join(map(str, problem['loc']))}`: {problem['msg']}" if problem["loc"] else problem["msg"]
                for problem in error.errors()[:5]
            ]
            usage = f"{call.name} takes a JSON object with: {_outline(_schema(parameters))}"
            raise ToolError(f"Bad arguments. {'; '.join(problems)}. {usage}.") from error


def _outline(schema: Any) -> str:
    """The names of an object's fields, and of those in its lists."""
    return ", ".join(
        f"{name} [{{{_outline(field['items'])}}}]" if "properties" in field.get("items", {}) else name
        for name, field in schema["properties"].items()
    )


def answer_spec(answer: type[StageAnswer], without: Collection[str] = ()) -> ToolSpec:
    """`without` names optional fields that the stage has no use for this time."""
    return _spec(answer.tool, answer, without)


def function_spec(function: Callable[..., str]) -> ToolSpec:
    """A method need not be bound."""
    return _spec(function.__name__, _parameters(function))


def _spec(name: str, parameters: type[BaseModel], without: Collection[str] = ()) -> ToolSpec:
    schema: Any = _schema(parameters)
    fields = {field: each for field, each in schema["properties"].items() if field not in without}
    return ToolSpec(name, squeeze(parameters.__doc__ or ""), schema | {"properties": fields})


def _parameters(function: Callable[..., object]) -> type[BaseModel]:
    return _parameters_of_unbound(getattr(function, "__func__", function))


@functools.lru_cache
def _parameters_of_unbound(function: Callable[..., object]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if name != "self"
    }
    return create_model(function.__name__, __doc__=function.__doc__, __config__=ConfigDict(extra="forbid"), **fields)


class _PlainSchema(GenerateJsonSchema):
    """Without titles and null alternatives, which cost tokens in every request and trip some servers."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])


def _schema(parameters: type[BaseModel]) -> JsonValue:
    schema = parameters.model_json_schema(schema_generator=_PlainSchema)
    definitions = schema.pop("$defs", {})
    schema.pop("description", None)  # The tool's own description says it.
    schema.pop("additionalProperties", None)  # The validator refuses them all the same.

    def inlined(node: Any) -> Any:
        if isinstance(node, dict) and "$ref" in node:
            return inlined(definitions[node["$ref"].rpartition("/")[2]])
        if isinstance(node, dict):
            return {
                key: inlined(value) for key, value in node.items() if not (key == "title" and isinstance(value, str))
            }
        return node

    plain: JsonValue = inlined(schema)
    return plain
