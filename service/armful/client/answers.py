"""Every model that the client returns, under the name that callers import it by."""

from armful.client.base import Answer as Answer
from armful.client.base import Page as Page
from armful.client.models import *  # noqa: F403
