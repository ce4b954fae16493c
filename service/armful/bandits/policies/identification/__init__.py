"""Policies that are after an answer rather than reward."""

from armful.bandits.policies.base import Policy

POLICIES: tuple[type[Policy], ...] = ()
