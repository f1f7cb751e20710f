"""Reads the MCP servers from the JSON of a client such as Claude Desktop, Claude Code, Cursor or VS Code."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import json5
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from plangate.common.errors import Refusal
from plangate.common.wording import quoted, shortened

_EDITORS_FOLDERS = (".vscode", ".cursor")


class Entry(BaseModel):
    """One server, under the keys that clients use for it."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    type: str = Field("", validation_alias=AliasChoices("type", "transport"))
    command: str = ""
    args: list[str] = []
    env: dict[str, str | bool | None] = {}
    env_file: str = Field("", alias="envFile")
    cwd: str = ""
    url: str = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    disabled: bool = False
    enabled: bool = True
    only: list[str] | None = Field(None, alias="includeTools")
    allowed: list[str] = Field([], validation_alias=AliasChoices("autoApprove", "alwaysAllow"))


class Server(NamedTuple):
    name: str
    entry: Entry
    project: Path | None
    """The folder that the client starts it in, where the file tells."""


class ClientFile(NamedTuple):
    path: Path
    key: str
    """Under which this client lists its servers."""
    servers: list[Server]


def read_client_file(path: Path) -> ClientFile:
    settings, path = _table(_parsed(path)), path.absolute()
    project = path.parent.parent if path.parent.name in _EDITORS_FOLDERS else None
    project = path.parent if path.name == ".mcp.json" else project
    # VS Code has `servers` in mcp.json, and the same under `mcp` in settings.json.
    of_vs_code = settings.get("servers") or _table(settings.get("mcp")).get("servers") or settings.get("mcp.servers")
    lists = [(settings.get("mcpServers"), project), (of_vs_code, project)]
    # Claude Code keeps each project's own servers in ~/.claude.json.
    lists += [(_table(each).get("mcpServers"), Path(at)) for at, each in _table(settings.get("projects")).items()]
    servers = [
        Server(name, _entry(path, name, fields), folder)
        for listed, folder in lists
        for name, fields in _table(listed).items()
    ]
    if not servers:
        fix = 'Give the file that has `"mcpServers": {"NAME": {...}}`, or `"servers"` for VS Code.'
        raise Refusal("invalid_request", f"{path} lists no MCP servers.", fix)
    return ClientFile(path, "servers" if of_vs_code else "mcpServers", servers)


def _parsed(path: Path) -> Any:
    content = path.read_bytes()
    try:
        return json5.loads(content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError:
        raise Refusal("invalid_request", f"{path} is not UTF-8 or UTF-16 text.", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        cause = shortened(str(error).replace("<string>:", "line ", 1))
        raise Refusal("invalid_request", f"{path} is not JSON: {cause}.", "Correct the file.") from None


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _entry(path: Path, name: str, fields: Any) -> Entry:
    fields = {key: value for key, value in _table(fields).items() if value is not None}
    try:
        return Entry.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        key = quoted(".".join(map(str, first["loc"][:2])))
        message = f"{path}, {key} of the server {quoted(name)}: {first['msg']}."
        raise Refusal("invalid_request", message, "Correct the file.") from None
