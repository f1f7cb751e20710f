"""The typed client of the HTTP API."""

from plangate.client.asynchronous import AsyncClient
from plangate.client.blocking import Client

__all__ = ["AsyncClient", "Client"]
