"""The settings that come from environment variables."""

from functools import cache
from pathlib import Path

import platformdirs
from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from plangate.common.errors import Refusal


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("plangate"), alias="PLANGATE_HOME")
    tools: str = Field("", alias="PLANGATE_TOOLS")
    lease_seconds: float = Field(15, ge=0.5, le=3600, alias="PLANGATE_LEASE_SECONDS")
    grace_seconds: float = Field(25, ge=0, le=3600, alias="PLANGATE_GRACE_SECONDS")
    public_url: str = Field("", alias="PLANGATE_PUBLIC_URL")
    database_url: str = Field("", alias="DATABASE_URL")
    broker_url: str = Field("", alias="CELERY_BROKER_URL")

    @property
    def tool_modules(self) -> list[str]:
        return [name for part in self.tools.split(",") if (name := part.strip())]


@cache
def environment() -> Environment:
    try:
        return Environment()
    except ValidationError as error:
        first = error.errors()[0]
        name = first["loc"][0]
        raise Refusal("invalid_setting", f"{name}: {first['msg']}.", f"Correct {name}, or unset it.") from None


def home() -> Path:
    """The folder for data, keys and `plangate.toml`. A new one is readable only by its owner."""
    folder = environment().home.expanduser().absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
