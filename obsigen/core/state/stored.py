"""JSON files that carry a format version and are checked when they are read."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from obsigen.core.base.encodings import settings_text
from obsigen.core.base.errors import Problem
from obsigen.core.system.storage import read_stored, write_private


class Stored(BaseModel):
    """The default of `version` is the newest format that this release reads."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    version: int = 1


Model = TypeVar("Model", bound=Stored)


def load(path: Path, model: type[Model]) -> Model | None:
    data = read_stored(path)
    return None if data is None else parse(path, data, model)


def parse(path: Path, data: bytes, model: type[Model]) -> Model:
    try:
        if "\ufffd" in (text := settings_text(data)):
            raise ValueError("it is not saved as UTF-8")
        document = json.loads(text)
        if isinstance(document, dict) and isinstance(version := document.get("version"), int):
            check_version(path, version, model.model_fields["version"].default)
        return model.model_validate(document)
    except ValidationError as error:
        cause = first_fault(error)
    except (ValueError, RecursionError) as error:
        cause = f"it is not valid JSON ({error})"
    raise Problem(f"Can't read {path}: {cause}. Correct the file, or move it away to start afresh.")


def save(path: Path, value: Stored, *, durable: bool = True) -> None:
    # Not pydantic's own writer, which rejects file names that are not UTF-8.
    # The value may have been read from an older format, but is saved in the newest.
    newest = {"version": type(value).model_fields["version"].default}
    text = json.dumps(value.model_dump() | newest, indent=2, default=str)
    write_private(path, text.encode() + b"\n", durable=durable)


def check_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise Problem(f"{path} was written by a newer Obsigen Runtime. Upgrade this one to open it.")


def first_fault(error: ValidationError) -> str:
    """Say which field is wrong and how, without repeating its value."""
    fault = error.errors(include_input=False, include_url=False)[0]
    field = ".".join(str(part) for part in fault["loc"])[:200]
    message = fault["msg"].removeprefix("Value error, ")
    return f"{field}: {message}" if field else message
