"""`plangate.toml`. Each layer declares the shape of its own section and reads it through `section`."""

import tomllib
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import BaseModel, ConfigDict, PositiveInt, TypeAdapter, ValidationError

from plangate.common.environment import home
from plangate.common.errors import Refusal

SECTIONS = (
    "artifacts",
    "http",
    "limits",
    "mcp",
    "models",
    "notices",
    "policy",
    "python",
    "retention",
    "secrets",
    "sign_in",
    "webhooks",
)
FILE_PATTERN = "[Pp]langate.[Tt][Oo][Mm][Ll]"
"""In either case, since passing over a `plangate.TOML` would quietly drop its policy."""

Shape = TypeVar("Shape")


class Section(BaseModel):
    """A misspelled key is an error, since ignoring it could loosen a policy."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


@cache
def tables() -> dict[str, Any]:
    """The file as it was when this process first read it."""
    if not (paths := sorted(home().glob(FILE_PATTERN))):
        return {}
    path, *others = paths
    if others:
        raise Refusal("invalid_setting", f"{home()} holds both {path.name} and {others[0].name}.", "Keep one of them.")
    try:
        found = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise Refusal("invalid_setting", f"{path}: {error}.", "Correct the file, and save it as UTF-8.") from None
    except OSError as error:
        raise Refusal("invalid_setting", f"{path}: {error.strerror}.", "Make it a file that this user reads.") from None
    if unknown := sorted(found.keys() - SECTIONS):
        raise Refusal("invalid_setting", f"{path}: unknown section [{unknown[0]}].", f"Use: {', '.join(SECTIONS)}.")
    return found


@cache
def _validated(name: str, shape: Any) -> Any:
    try:
        return TypeAdapter(shape).validate_python(tables().get(name, {}))
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, (name, *first["loc"])))
        raise Refusal("invalid_setting", f"plangate.toml, {key}: {first['msg']}.", f"Correct `{key}`.") from None


def section(name: str, shape: type[Shape]) -> Shape:
    return cast(Shape, _validated(name, cast(Any, shape)))


class Limits(Section):
    """`[limits]`: how much of the install one author or one tool can take up."""

    waiting_plans: PositiveInt = 500
    unapproved_megabytes: PositiveInt = 1_000
    calls: PositiveInt = 1_000
    calls_by_tool: dict[str, PositiveInt] = {}


def limits() -> Limits:
    return section("limits", Limits)


def forget() -> None:
    """Makes the next `section` read the file again."""
    tables.cache_clear()
    _validated.cache_clear()
