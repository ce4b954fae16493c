"""The rows of one fit, as columns from which any term's regressors can be made."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

import numpy as np

from armful.bandits.auto.cache import RowCache
from armful.bandits.auto.entries import Entries, keys_of
from armful.bandits.auto.groups import FAMILIARITY, ID, Column, columns_of, familiarity
from armful.bandits.auto.likelihood import Likelihood
from armful.bandits.auto.rows import MAX_ROWS, Prior, Row
from armful.bandits.auto.terms import Block, Term, block_of
from armful.bandits.types import Array


class Table:
    """Rows are oldest first. Priors follow as rows with no context, from before all time."""

    def __init__(self, rows: Sequence[Row], priors: Mapping[str, Prior], cache: RowCache) -> None:
        heard = [row for row in rows if row.arrived > 0]
        heard = sorted(heard, key=attrgetter("time"))[-MAX_ROWS:]
        stated = {id: prior for id, prior in priors.items() if prior.weight > 0}
        imagined = [
            Row(("prior", id, repr(prior.features)), -np.inf, None, id, prior.features, prior.mean)
            for id, prior in stated.items()
        ]
        # The priors go last through the cache, so that they are never what it has no room for.
        held = cache.update([*heard, *imagined])
        self.rows, self.count = held, len(held)
        self.decisions = max(self.count - len(imagined), 0)
        self.times = np.array([row.time for row in held[: self.decisions]], float)
        self._weight = np.array(
            [1.0] * self.decisions
            + [stated[row.candidate].weight for row in held[self.decisions :]]
        )
        self.dropped = {"context": cache.contexts.dropped, "candidate": cache.candidates.dropped}
        self.names = [("context", name) for name, _ in cache.contexts.fields]
        self.names += [("candidate", name) for name, _ in cache.candidates.fields]

        self.contexts = columns_of(cache.contexts.fields, self.count)
        self.candidates = columns_of(cache.candidates.fields, self.count)
        ids = keys_of(row.candidate for row in held)
        self.candidates[ID] = Column.of(Entries.of_keys(ids), self.count)
        self.candidates[FAMILIARITY] = self._familiarity(self.candidates[ID])

    def likelihood(self, binary: bool) -> Likelihood:
        reward: Array = np.array([row.reward for row in self.rows], float)
        arrived = np.minimum([row.arrived for row in self.rows], 1.0)
        return Likelihood.of(binary, reward, arrived, self._weight)

    def has(self, term: Term) -> bool:
        return term.context in self.contexts and term.candidate in self.candidates

    def cost(self, term: Term) -> float:
        """About how many entries the term has in all rows together."""
        left = len(self.contexts[term.context].entries)
        right = len(self.candidates[term.candidate].entries)
        return left + right if term.matched else left * right / self.count

    def block(self, term: Term) -> Block:
        whole = term._replace(since=None)
        block = block_of(whole, self.contexts[term.context], self.candidates[term.candidate])
        return block if term.since is None else self.recent(block, term.since)

    def recent(self, block: Block, since: float) -> Block:
        """The part of a block that lies in the decisions made at `since` or later."""
        return block.within(since, int(np.searchsorted(self.times, since)), self.decisions)

    def _familiarity(self, ids: Column) -> Column:
        """Counts only earlier rows, as later choices would give away a row's own reward."""
        totals = np.bincount(ids.codes)
        earlier = np.empty(self.count)
        firsts = np.repeat(totals.cumsum() - totals, totals)
        earlier[np.argsort(ids.codes, kind="stable")] = np.arange(self.count) - firsts
        earlier[self.decisions :] = np.maximum(earlier, self._weight)[self.decisions :]
        totals = np.bincount(ids.codes, self._weight)
        return Column.of(familiarity(earlier), self.count, np.array([ids.keys, totals]))
