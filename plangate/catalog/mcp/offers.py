"""What an MCP server says of its tools, and the facts that the operator's settings make of it."""

import hashlib
from pathlib import Path

import msgspec

from plangate.catalog.core.facts import Effect, ToolFacts
from plangate.catalog.settings import McpSettings, McpToolSettings
from plangate.common import jsontext
from plangate.common.environment import home
from plangate.common.files import replace_private_file
from plangate.common.jsontext import JsonObject


class Offer(msgspec.Struct, frozen=True):
    """One tool as its server lists it, before the operator's settings are applied."""

    name: str
    description: str = ""
    args_schema: JsonObject = {}
    hinted_effect: Effect = "destructive"
    hinted_idempotent: bool = False
    problem: str = ""
    """Why it can't be called."""
    details: JsonObject = {}


def facts_of(offer: Offer, server: str, target: str, settings: McpSettings) -> ToolFacts:
    declared = settings.tools.get(offer.name, McpToolSettings())
    effect = declared.effect or (offer.hinted_effect if settings.trust_hints else "destructive")
    replay_safe = declared.replay_safe
    if replay_safe is None:
        replay_safe = effect == "read" or (settings.trust_hints and offer.hinted_idempotent)
    version = declared.version or settings.version
    facts = ToolFacts(f"{server}.{offer.name}", offer.args_schema, effect, replay_safe, version, target, format=2)
    return facts.with_declared(declared)


class SavedOffers:
    """A server's last list, kept in the home for processes that lack the secret to ask it themselves."""

    def __init__(self, server: str, target: str) -> None:
        self._name = f"{server}-{hashlib.sha256(target.encode()).hexdigest()[:12]}.json"

    @property
    def _path(self) -> Path:
        return home() / "catalog" / self._name

    def read(self) -> list[Offer] | None:
        return msgspec.json.decode(self._path.read_bytes(), type=list[Offer]) if self._path.exists() else None

    def write(self, offers: list[Offer]) -> None:
        replace_private_file(self._path, jsontext.encode(offers))
