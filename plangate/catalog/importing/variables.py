"""Takes the secrets out of a client's settings, and names an environment variable for each."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from plangate.catalog.secrets import REFERENCE, SHORTEST
from plangate.catalog.targets import shown_argument, shown_value
from plangate.common.wording import quoted

_CLIENT_VARIABLE = re.compile(r"\$\{(?:(?P<kind>[a-z]+):(?!-))?(?P<name>[^{}]+?)(?::-(?P<default>[^{}]*))?\}")
# As secrets these would be masked in every result, so their values are written out.
_NO_SECRETS = ("HOME", "USER", "USERNAME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "PATH", "TMPDIR", "TEMP", "LANG")
# Setting one of these for a server would also set it for Plangate.
_PLANGATES_OWN = re.compile(r"DATABASE_URL|(PLANGATE|CELERY|DJANGO)_.*", re.IGNORECASE)

_A_SETTING = re.compile(r"(mode|type|method|timeout|enabled|port|region|file|path|dir)$", re.IGNORECASE)
_A_SWITCH = ("", "true", "false", "yes", "no", "on", "off", "none", "0", "1")
_A_PATH = re.compile(r"(~|\.\.?)?/[^/]|[A-Za-z]:[\\/]")
_A_DIGEST = re.compile(r"@(sha256:[0-9a-f]{64}|[0-9a-f]{40})\b")
_RANDOM = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-|(?=[a-z\d]{8})[a-z]*(\d+[a-z]+){2}|(?<![\w/-])(sk|pk|gh[a-z]|glpat|xox[a-z])[-_]",
    re.IGNORECASE,
)
_A_LABEL = re.compile(r"(?:(?P<name>[\w-]{1,40})(?:=(?!=|$)|: ?(?=Bearer |Basic |Token )|: ))?(?P<value>.*)", re.DOTALL)
_A_SCHEME = re.compile(r"((?:Bearer|Basic|Token) +)?(.*)", re.DOTALL | re.IGNORECASE)
_A_URL = re.compile(r"(\w+://)(?:([^/?#]*)@)?([^/?#]*)([^?#]*)(\??)([^#]*)")


class Unusable(Exception):
    """A server can't be imported. The message says why."""


@dataclass
class Variables:
    """The variables that the operator must set."""

    sources: dict[str, str] = field(default_factory=dict)
    """By name, where to find its value."""
    _names: dict[str, str] = field(default_factory=dict, repr=False)
    """By the secret or the client's variable that each stands for."""

    def copy(self) -> "Variables":
        return Variables(self.sources.copy(), self._names.copy())

    def name(self, wanted: str, stands_for: str, source: str) -> str:
        """Gives the `${NAME}` for a secret or a client's variable. A new one is named after `wanted`."""
        if stands_for not in self._names:
            name = base = f"MCP_{wanted}" if _PLANGATES_OWN.fullmatch(wanted) or wanted[0].isdigit() else wanted
            number = 1
            while name in self.sources:
                name = f"{base}_{(number := number + 1)}"
            self._names[stands_for], self.sources[name] = name, source
        return f"${{{self._names[stands_for]}}}"

    def without_known_secrets(self, text: str) -> str:
        """Replaces a secret that was recognised elsewhere."""
        known = (secret for secret in self._names if len(secret) >= SHORTEST and not secret.startswith("${"))
        pattern = "|".join([REFERENCE.pattern, *map(re.escape, sorted(known, key=len, reverse=True))])
        return re.sub(pattern, lambda found: found[0] if found[1] else f"${{{self._names[found[0]]}}}", text)


class Redactor:
    """Rewrites one server's texts, with a `${NAME}` for each secret and each of the client's own variables."""

    def __init__(self, server: str, prefix: str, folder: Path, variables: Variables) -> None:
        """`server` is its name in the client's file, and `prefix` begins the names of its variables."""
        self._server, self._prefix, self._folder, self._variables = server, _upper(prefix), folder, variables

    def expanded(self, text: str) -> str:
        """The text with the client's variables filled in, or else written as Plangate's."""
        return _CLIENT_VARIABLE.sub(self._expand, text)

    def _expand(self, found: re.Match[str]) -> str:
        kind, name, default, folder = found["kind"], found["name"], found["default"], self._folder
        places = dict.fromkeys(["workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR", "PWD", "cwd"], str(folder))
        places |= {"workspaceFolderBasename": folder.name, "userHome": str(Path.home())}
        places |= {"pathSeparator": os.sep, "/": os.sep}
        if kind == "input":
            source = f"what your client asks you for as {quoted(name)}"
            return self._variables.name(_upper(name), found[0], source)
        if name in places:
            return places[name]
        if kind not in (None, "env") or not REFERENCE.fullmatch(f"${{{name}}}"):
            raise Unusable(f"only your client knows the value of {quoted(found[0])}")
        if name in _NO_SECRETS and name in os.environ:
            return os.environ[name]
        # A default, or a value that is too short to be masked, is usually a setting.
        value = os.environ.get(name) or default
        if value is not None and (value == default or len(value) < SHORTEST) and not _is_secret(name, value):
            return value
        return self._variables.name(name, f"${{{name}}}", f"what your client reads from {name}")

    def value(self, name: str, text: str, place: str) -> str:
        """Rewrites the value of a variable or a header. `place` says where the operator can find it."""
        text = self.expanded(text)
        return self._secret(name, text, place) if _is_secret(name, text) else text

    def argument(self, option: str, text: str, place: str) -> str:
        """Rewrites the argument that follows `option`. A label in front of a secret, such as `--token=`, stays."""
        text = self.expanded(text)
        labelled = _A_LABEL.fullmatch(text)
        assert labelled
        name, value = labelled["name"], labelled["value"]
        if name and shown_argument(option, name) == name and not _RANDOM.search(name):
            is_secret = _is_secret_argument(name, value) if name.startswith("-") else _is_secret(name, value)
            label = text.removesuffix(value)
            return label + self._secret(name, value, f"what follows {quoted(label)} in {place}") if is_secret else text
        if not _is_secret_argument(option, text):
            return text
        return self._secret(option if re.fullmatch(r"--[a-z-]+", option) else "secret", text, place)

    def url(self, text: str) -> tuple[str, dict[str, str]]:
        """The URL, and the header that takes the place of a login in it."""
        if not (parts := _A_URL.match(self.expanded(text).strip())) or "${" in parts[3]:
            raise Unusable("its `url` must have the scheme and the host written out, since approvers see them")
        scheme, login, host, path, mark, query = parts.groups()
        segments = [
            self._secret("url_secret", unquote(segment), f"part {number} of the path in `url`")
            if _is_secret_argument("", segment)
            else segment
            for number, segment in enumerate(path.split("/"))
        ]
        headers = {}
        if login:
            source = f"the `USER:PASSWORD` in the `url` of {quoted(self._server)}, in Base64"
            headers["Authorization"] = "Basic " + self._variables.name(f"{self._prefix}_LOGIN", login, source)
        return f"{scheme}{host}{'/'.join(segments)}{mark}{'&'.join(map(self._parameter, query.split('&')))}", headers

    def _parameter(self, text: str) -> str:
        name, equals, value = text.partition("=") if "=" in text.rstrip("=") else ("", "", text)
        if not _is_secret(name, unquote(value)):
            return text
        place = f"the {'decoded ' * ('%' in value)}{f'parameter {quoted(name)}' if name else 'query'} in `url`"
        return name + equals + self._secret(name or "url_secret", unquote(value), place)

    def _secret(self, name: str, text: str, place: str) -> str:
        parts = _A_SCHEME.fullmatch(text)
        assert parts
        scheme, secret = parts[1] or "", parts[2]
        source = f"{place} of {quoted(self._server)}" + (f", after {quoted(scheme.strip())}" if scheme else "")
        if len(secret.strip()) < SHORTEST:
            source += f". It is too short to mask: use {SHORTEST} characters or more, or write it into plangate.toml"
        server, wanted = self._prefix, _upper(name)
        return scheme + self._variables.name(
            wanted if wanted.startswith(f"{server}_") else f"{server}_{wanted}", secret, source
        )


def _upper(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_").upper() or "SECRET"


def _is_secret(name: str, text: str) -> bool:
    """Whether the value of this variable or header may be a secret. In doubt, it is one."""
    if _is_harmless(text):
        return False
    if _A_SETTING.search(name):
        name = ""
    if _A_PATH.match(text) and shown_value(name, "word") == "word":
        return shown_argument("", text) != text
    return shown_value(name, text) != text or _looks_random(text)


def _is_secret_argument(option: str, text: str) -> bool:
    if _is_harmless(text):
        return False
    text = _A_DIGEST.sub("", text)
    has_login = re.search(r"https?://[^/${]+@", text)
    return shown_argument(option, text) != text or bool(has_login) or (not _A_PATH.match(text) and _looks_random(text))


def _is_harmless(text: str) -> bool:
    is_file = _A_PATH.match(text) and os.path.exists(text)  # noqa: PTH110  # a Path raises if the name is too long
    return text.lower() in _A_SWITCH or bool(is_file)


def _looks_random(text: str) -> bool:
    return bool(_RANDOM.search(REFERENCE.sub("", text)))
