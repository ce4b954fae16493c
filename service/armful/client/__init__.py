"""A client of the HTTP API. It shares only `armful.errors` with the server, and so is light."""

from armful.client.asynchronous import AsyncClient
from armful.client.blocking import Client
from armful.client.models import Decision

__all__ = ["AsyncClient", "Client", "Decision"]
