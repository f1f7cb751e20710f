"""The sections of `plangate.toml` that declare tools, models and secrets."""

import os
import re
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, JsonValue, model_validator
from pydantic_core import PydanticCustomError

from plangate.catalog.core.facts import Effect
from plangate.catalog.secrets import REFERENCE
from plangate.common.config import Section, section, tables
from plangate.common.schemas import InvalidSchema, Schema
from plangate.toolkit import IDEMPOTENCY_HOURS

PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]*)\}")


def _require(holds: object, rule: str) -> None:
    if not holds:
        raise PydanticCustomError("invalid_setting", "{rule}", {"rule": rule})


def _fixed_host(url: str) -> str:
    parts = urlsplit(url)
    _require(parts.scheme in ("http", "https") and parts.hostname, "a URL starts with http:// or https:// and a host")
    _require("{" not in parts.netloc, "the approver must see the host, so no argument or secret can be part of it")
    _require("@" not in parts.netloc, "the approver sees the URL, so put the password in `headers`, as ${NAME}")
    _require(parts.port != 0, "the port is from 1 to 65535")
    return url


def _by_name_only(key: str) -> str:
    _require(REFERENCE.fullmatch(key), 'keep the key in an environment variable, and write its name as "${NAME}"')
    return key


def _valid_schema(definition: dict[str, JsonValue]) -> dict[str, JsonValue]:
    try:
        Schema(definition)
    except InvalidSchema as error:
        _require(False, f"not a JSON Schema: {error}")
    return definition


Url = Annotated[str, AfterValidator(_fixed_host)]
SecretReference = Annotated[str, AfterValidator(_by_name_only)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]
Hours = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Text = Annotated[str, Field(pattern=r"\S")]
ServerName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
QueueName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$", max_length=64)]


class Secrets(Section):
    names: list[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]] = []


class SourceSettings(Section):
    queue: QueueName | None = None

    def secret_names(self) -> set[str]:
        return set(REFERENCE.findall(self.model_dump_json(include={"api_key", "command", "env", "headers", "url"})))


class PythonSettings(SourceSettings):
    env: dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Annotated[str, Field(pattern=r"^[^\x00]*$")]] = {}


class CallSettings(Section):
    """How a tool's calls are worded and counted."""

    says: Text | None = None
    amount: Text | None = None
    unit: Text | None = None

    @model_validator(mode="after")
    def _counts_a_unit(self) -> Self:
        _require(bool(self.amount) == bool(self.unit), "`amount` and `unit` go together")
        return self


class McpToolSettings(CallSettings):
    gated: bool | None = None
    effect: Effect | None = None
    replay_safe: bool | None = None
    version: str | None = None
    idempotency_hours: Hours = IDEMPOTENCY_HOURS


class McpSettings(SourceSettings):
    command: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: Url = ""
    headers: dict[str, str] = {}
    version: str = "1"
    trust_hints: bool = False
    gate_reads: bool = True
    start_seconds: float = Field(30, gt=0, le=600)
    only: list[str] | None = None
    tools: dict[str, McpToolSettings] = {}

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        _require(bool(self.command) != bool(self.url), "give either `command` or `url`")
        _require(self.command or not (self.env or self.cwd), "`env` and `cwd` go with `command`")
        _require(self.url or not self.headers, "`headers` go with `url`")
        return self

    @model_validator(mode="after")
    def _ungates_only_reads(self) -> Self:
        for name, tool in self.tools.items():
            may_read = tool.effect == "read" or (self.trust_hints and not tool.effect)
            _require(tool.gated is not False or may_read, f'`tools.{name}` can be ungated only with `effect = "read"`')
        return self


class HttpSettings(SourceSettings, CallSettings):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    url: Url
    description: str = ""
    headers: dict[str, str] = {}
    args: dict[str, Annotated[dict[str, JsonValue], AfterValidator(_valid_schema)]] = {}
    optional: list[str] = []
    effect: Effect = "destructive"
    gated: bool = True
    replay_safe: bool | None = None
    version: str = "1"
    idempotency_hours: Hours = IDEMPOTENCY_HOURS
    body: Literal["json", "form"] = "json"
    response_headers: list[HeaderName] = []

    @property
    def has_body(self) -> bool:
        return self.method not in ("GET", "DELETE")

    @model_validator(mode="after")
    def _declares_its_arguments(self) -> Self:
        _require("#" not in self.url, "nothing after a `#` in a URL is sent, so remove it or write it as %23")
        in_url = PLACEHOLDER.findall(self.url)
        for name in in_url + self.optional:
            _require(name in self.args, f"`{name}` needs a schema under `args`")
        for name in self.optional:
            _require(name not in in_url, f"`{name}` is part of the URL, so it can't be optional")
        return self

    @model_validator(mode="after")
    def _ungates_only_a_read(self) -> Self:
        _require(self.gated or self.effect == "read", 'it can be ungated only with `effect = "read"`')
        return self


class ModelSettings(SourceSettings):
    url: Url
    model: str
    api_key: SecretReference = ""
    headers: dict[str, str] = {}
    default: bool = False
    gated: bool = True
    attempts: int = Field(3, ge=1, le=10)
    response_format: Literal["json_schema", "json_object", "none"] = "json_schema"
    strict: bool = False
    parameters: dict[str, JsonValue] = {}

    @property
    def all_headers(self) -> dict[str, str]:
        return ({"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}) | self.headers

    @model_validator(mode="after")
    def _only_answers(self) -> Self:
        for name in ("model", "messages", "response_format", "stream", "tools", "functions"):
            _require(name not in self.parameters, f"`{name}` can't be set under `parameters`")
        return self


def _one_default(models: dict[str, ModelSettings]) -> dict[str, ModelSettings]:
    _require(sum(model.default for model in models.values()) <= 1, "only one model can be the default")
    return models


def _server_secrets() -> frozenset[str]:
    """The variables that hold the secrets of webhooks, notices, single sign-on and the metrics."""
    names = REFERENCE.findall(str([tables().get(name) for name in ("webhooks", "notices", "policy")]))
    if isinstance(sign_in := tables().get("sign_in"), dict) and "client_secret_env" in sign_in:
        names.append(str(sign_in["client_secret_env"]))
    if os.environ.get("PLANGATE_METRICS_TOKEN"):
        names.append("PLANGATE_METRICS_TOKEN")
    return frozenset(names)


@dataclass(frozen=True)
class CatalogSettings:
    mcp: dict[str, McpSettings] = field(default_factory=dict)
    http: dict[str, HttpSettings] = field(default_factory=dict)
    models: dict[str, ModelSettings] = field(default_factory=dict)
    secrets: Secrets = field(default_factory=Secrets)
    python: PythonSettings = field(default_factory=PythonSettings)
    server_secrets: frozenset[str] = frozenset()
    """Plangate's own. A tool can read them from its environment, so they are masked like the tools' secrets."""

    @classmethod
    def from_file(cls) -> Self:
        return cls(
            section("mcp", dict[ServerName, McpSettings]),
            section("http", dict[str, HttpSettings]),
            section("models", Annotated[dict[str, ModelSettings], AfterValidator(_one_default)]),  # type: ignore[arg-type]
            section("secrets", Secrets),
            section("python", PythonSettings),
            _server_secrets(),
        )

    def secret_names(self) -> set[str]:
        users = (self.python, *self.mcp.values(), *self.http.values(), *self.models.values())
        return set(self.secrets.names).union(self.server_secrets, *(user.secret_names() for user in users))
