"""Turns each of a client's servers into the settings of an `[mcp]` table, or says why it can't."""

import re
import shlex
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Any

from django.utils.text import slugify
from pydantic import ValidationError

from plangate.catalog.importing.client_file import ClientFile, Entry, Server
from plangate.catalog.importing.variables import Redactor, Unusable, Variables
from plangate.catalog.settings import McpSettings
from plangate.common.wording import listed, quoted

_VALID_NAME = re.compile(r"[A-Za-z0-9_-]+")
_RELATIVE_PATH = re.compile(r"(^|=)\.\.?($|[/\\])")
_PLANGATES_TOKEN = re.compile(r"PLANGATE_TOKEN|plangate_[0-9a-f]{48}")
_WITHOUT_EFFECT = {"description", "gallery", "version", "name", "timeout"}


@dataclass
class Imported:
    name: str
    server: Server
    settings: dict[str, Any]
    to_decide: list[str]


@dataclass
class Conversion:
    imported: list[Imported] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """A sentence for each such server."""
    variables: Variables = field(default_factory=Variables)


def convert(file: ClientFile) -> Conversion:
    result, seen = Conversion(), []
    # A server whose name is valid keeps it, whatever comes before it.
    taken = {server.name for server in file.servers}
    for server in file.servers:
        if (identity := (server.name, server.entry, _folder(server, file) if server.entry.command else None)) in seen:
            continue
        seen.append(identity)
        is_first = all(each.name != server.name for each in result.imported)
        name = server.name if is_first and _VALID_NAME.fullmatch(server.name) else _new_name(server.name, taken)
        variables = result.variables.copy()
        redactor = Redactor(server.name, name, server.project or file.path.parent, variables)
        try:
            settings = _settings(server, file, redactor)
        except Unusable as why:
            result.left_out.append(f"{quoted(server.name)} is left out: {why}.")
            continue
        taken.add(name)
        result.imported.append(Imported(name, server, settings, _to_decide(server, settings)))
        result.variables = variables
    for each in result.imported:
        _replace_known_secrets(each.settings, result.variables)
    return result


def _new_name(name: str, taken: set[str]) -> str:
    new = base = slugify(re.sub(r"[^\w-]+", " ", name)) or "server"
    number = 1
    while new in taken:
        new = f"{base}-{(number := number + 1)}"
    return new


def _settings(server: Server, file: ClientFile, redactor: Redactor) -> dict[str, Any]:
    entry = server.entry
    if _is_plangate(server):
        raise Unusable("it is Plangate itself")
    if entry.disabled or not entry.enabled:
        raise Unusable("it is switched off")
    settings: dict[str, Any]
    if entry.command and not (entry.url and "http" in entry.type.lower()):
        command = _command(entry)
        pairs = enumerate(pairwise(["", *command]))
        env = {key: str(it).lower() if isinstance(it, bool) else it for key, it in entry.env.items() if it is not None}
        settings = {
            "command": [redactor.argument(option, text, f"argument {n}") for n, (option, text) in pairs],
            "cwd": _cwd(server, file, redactor),
            "env": {name: redactor.value(name, text, quoted(f"env.{name}")) for name, text in env.items()},
        }
    elif not entry.url:
        raise Unusable("it has neither a `command` nor a `url`")
    elif transport := _unsupported_transport(entry):
        raise Unusable(
            f"it uses {transport}, and Plangate speaks only stdio and streamable HTTP, so its calls are not gated. "
            "If it also offers streamable HTTP, often at /mcp, add that `url` to plangate.toml"
        )
    else:
        url, login = redactor.url(entry.url)
        headers = {name: redactor.value(name, text, quoted(f"headers.{name}")) for name, text in entry.headers.items()}
        settings = {"url": url, "headers": login | headers}
    settings = {key: value for key, value in settings.items() if value}
    settings |= {} if entry.only is None else {"only": entry.only}
    try:
        McpSettings.model_validate(settings)
    except ValidationError as error:
        raise Unusable(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    return settings


def _unsupported_transport(entry: Entry) -> str | None:
    kind = entry.type.lower()
    if kind in ("ws", "websocket") or entry.url.startswith(("ws://", "wss://")):
        return "WebSocket"
    return "SSE" if kind == "sse" or (not kind and re.search(r"/sse/?($|\?)", entry.url)) else None


def _is_plangate(server: Server) -> bool:
    entry = server.entry
    command = [PureWindowsPath(word).stem.lower() for word in _command(entry)]  # it splits at either kind of slash
    starts_it = ("plangate", "mcp") in pairwise(command)
    has_its_token = any(map(_PLANGATES_TOKEN.search, [*entry.env, *entry.headers.values(), *entry.args]))
    return starts_it or has_its_token or bool(entry.url and server.name.lower() == "plangate")


def _command(entry: Entry) -> list[str]:
    """Some clients take a whole command line as `command`."""
    if entry.args or re.search(r"[/\\]", entry.command.partition(" ")[0]):
        return [entry.command, *entry.args]
    try:
        return shlex.split(entry.command)
    except ValueError:
        raise Unusable("its `command` has a quote that is not closed") from None


def _folder(server: Server, file: ClientFile) -> Path | None:
    """Where a server must start for its relative paths to mean what they did, and not Plangate's home."""
    words = [server.entry.command, *server.entry.args, *map(str, server.entry.env.values())]
    return server.project or (file.path.parent if any(map(_RELATIVE_PATH.search, " ".join(words).split())) else None)


def _cwd(server: Server, file: ClientFile, redactor: Redactor) -> str:
    if not server.entry.cwd:
        return str(_folder(server, file) or "")
    if "${" in (cwd := redactor.expanded(server.entry.cwd)):
        raise Unusable("its `cwd` must be written out")
    is_absolute = cwd.startswith("~") or PureWindowsPath(cwd).is_absolute()
    return cwd if is_absolute else str((server.project or file.path.parent) / cwd)


def _to_decide(server: Server, settings: dict[str, Any]) -> list[str]:
    entry, notes = server.entry, []
    if "cwd" in settings and not entry.cwd and server.project in (None, Path.home()):
        notes.append("Check that `cwd` is the folder in which your client started this server.")
    if entry.env_file:
        notes.append(f'{quoted(entry.env_file)} is not read. Add each of its variables as `env.NAME = "${{NAME}}"`.')
    if "url" in settings and "${" not in str(settings):
        notes.append('If your client signs in to it with OAuth, add `headers.Authorization = "Bearer ${NAME}"`.')
    if unknown := sorted((entry.model_extra or {}).keys() - _WITHOUT_EFFECT):
        notes.append(f"Your client's {listed(unknown)} could not be carried over.")
    return notes


def _replace_known_secrets(settings: dict[str, Any], variables: Variables) -> None:
    clean = variables.without_known_secrets
    if "command" in settings:
        settings["command"][1:] = map(clean, settings["command"][1:])
    else:  # The host stays, as approvers must see it.
        settings["url"] = re.sub(r"(//[^/?]*)(.*)", lambda url: url[1] + clean(url[2]), settings["url"])
    for key in settings.keys() & {"env", "headers"}:
        settings[key] = {name: clean(value) for name, value in settings[key].items()}
