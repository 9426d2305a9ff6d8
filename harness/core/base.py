"""The base of every record that is stored, printed as JSON, or sent between processes."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)
