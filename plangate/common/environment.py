"""The settings that come from environment variables."""

import os
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import AfterValidator, Field, HttpUrl, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from plangate.common import broker_url
from plangate.common.errors import Refusal


def _origin(text: str) -> str:
    """The URL's origin as a browser writes it: lower case, with no default port and no last slash."""
    if not text.lower().startswith(("http://", "https://")):
        raise ValueError("it must begin with https:// or http://")
    url = HttpUrl(text)
    if url.path != "/" or url.query or url.fragment or url.username:
        raise ValueError("it must end after the host and port, as in https://plangate.example.com")
    return str(url).rstrip("/")


def _broker(text: str) -> str:
    broker_url.parse(text)
    return text


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True, validate_default=False)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("plangate"), alias="PLANGATE_HOME")
    tools: str = Field("", alias="PLANGATE_TOOLS")
    lease_seconds: float = Field(15, ge=0.5, le=3600, alias="PLANGATE_LEASE_SECONDS")
    grace_seconds: float = Field(25, ge=0, alias="PLANGATE_GRACE_SECONDS")
    public_url: Annotated[str, AfterValidator(_origin)] = Field("", alias="PLANGATE_PUBLIC_URL")
    proxies: int = Field(1, ge=1, le=10, alias="PLANGATE_PROXIES")
    log_format: Literal["text", "json"] | None = Field(None, alias="PLANGATE_LOG_FORMAT")
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", alias="PLANGATE_LOG_LEVEL")
    metrics_token: str = Field("", min_length=16, alias="PLANGATE_METRICS_TOKEN")
    database_url: str = Field("", alias="DATABASE_URL")
    broker_url: Annotated[str, AfterValidator(_broker)] = Field("", alias="CELERY_BROKER_URL")

    @property
    def tool_modules(self) -> list[str]:
        return [name for part in self.tools.split(",") if (name := part.strip())]


@cache
def environment() -> Environment:
    try:
        return Environment()
    except ValidationError as error:
        first = error.errors()[0]
        name, cause = first["loc"][0], first["msg"].removeprefix("Value error, ")
        raise Refusal("invalid_setting", f"{name}: {cause}.", f"Correct {name}, or unset it.") from None


def use_only(**variables: str) -> None:
    """Replaces every setting in this process's environment, so that it can't reach a real install."""
    for name in [name for name in os.environ if name.upper().startswith(("PLANGATE_", "DATABASE_URL", "CELERY_"))]:
        del os.environ[name]
    os.environ.update(variables)
    environment.cache_clear()


def home() -> Path:
    """The folder for data, keys and `plangate.toml`. A new one is readable only by its owner."""
    folder = environment().home.expanduser().absolute()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        message = f"PLANGATE_HOME: the folder {folder} can't be made: {error.strerror}."
        raise Refusal("invalid_setting", message, "Name a folder that this user may write to.") from None
    return folder
