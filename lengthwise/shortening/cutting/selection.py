"""Choosing words within a budget."""

import numpy as np

from lengthwise.core.arrays import Ints, Mask, bounds_of

_LONGEST_CHAIN = 8  # of negators, so that a page of "no no no" takes linear time


class WordChoice:
    """A greedy selection of each row's best words. A word is taken with its negator, or not at all.

    Words are numbered across the batch. Row r has the words `bounds[r]:bounds[r + 1]`, and that slice of
    `order` lists them from best to worst. With `skip_oversized`, selection continues past a word that doesn't
    fit.
    """

    def __init__(
        self, costs: Ints, negators: Ints, protected: Mask, order: Ints, bounds: Ints, skip_oversized: bool
    ) -> None:
        self.costs, self.negators, self.protected = costs, negators, protected
        self.order, self.bounds, self.skip_oversized = order, bounds, skip_oversized
        self.kept = np.zeros(len(costs), bool)
        self._droppable: dict[int, list[int]] = {}

    def choose(self, budgets: Ints) -> None:
        """Mark the words to keep in `kept`.

        One vectorised pass takes every row's words up to the first that doesn't fit. Only the few rows that
        need more are then handled one by one.
        """
        self.budgets, starts, ends = budgets, self.bounds[:-1], self.bounds[1:]
        turns, long_chains = self._turns()
        spent = bounds_of(np.bincount(turns, self.costs, len(turns)).astype(np.int64))
        limits = spent[starts] + np.minimum(budgets, spent[-1])
        stops = np.minimum(spent.searchsorted(limits, "right") - 1, ends)
        self.kept[:] = turns < np.repeat(stops, ends - starts)
        needs_loop = (np.diff(bounds_of(long_chains | self.protected)[self.bounds]) > 0) | (stops == starts)
        left = limits - spent[stops]
        for row in np.flatnonzero(needs_loop).tolist():
            self._choose_word_by_word(row)
        for row in np.flatnonzero(~needs_loop & (left > 0) & self.skip_oversized).tolist():
            self._take(self.order[stops[row] : ends[row]], int(left[row]))

    def drop_last(self, row: int, tokens: int) -> bool:
        """Drop the last words taken until at least `tokens` are freed. Return whether any was dropped."""
        if row not in self._droppable:
            self._choose_word_by_word(row)
        had_any = bool(droppable := self._droppable[row])
        while droppable and tokens > 0:
            word = droppable.pop()
            self.kept[word] = False
            tokens -= self.costs[word]
        return had_any

    def _turns(self) -> tuple[Ints, Mask]:
        """Return the rank at which each word is taken, for itself or as a negator.

        Also return a mask of the words whose chain of negators is too long for the vectorised pass.
        """
        turns = np.empty_like(self.order)
        turns[self.order] = np.arange(len(turns))
        links: Ints = np.flatnonzero(self.negators >= 0)
        words = links
        for _ in range(_LONGEST_CHAIN - 1):
            links = self.negators[links]
            np.minimum.at(turns, links, turns[words])
            going_on = self.negators[links] >= 0
            words, links = words[going_on], links[going_on]
            if not len(words):
                break
        return turns, np.bincount(words, minlength=len(turns)) > 0

    def _choose_word_by_word(self, row: int) -> None:
        """Select one row's words, and record those that may be dropped, in the order they were taken."""
        start, end = self.bounds[row : row + 2].tolist()
        budget, best_first = int(self.budgets[row]), self.order[start:end]
        self.kept[start:end] = False
        protected = (self.protected[start:end].nonzero()[0] + start).tolist()
        for word in protected:
            for needed in self._missing(word):
                self.kept[needed] = True
                budget -= self.costs.item(needed)
        taken = self._take(best_first, budget)
        if end > start and not taken and not protected:
            self.kept[next(word for word in best_first if self.negators[word] < 0)] = True
        self._droppable[row] = taken if protected else taken[1:]

    def _take(self, best_first: Ints, budget: int) -> list[int]:
        costs, negators, kept = self.costs.data, self.negators.data, self.kept.data
        taken: list[int] = []
        for word in best_first.data:
            if budget <= 0:
                break
            if kept[word]:
                continue
            if negators[word] < 0:
                if costs[word] <= budget:
                    kept[word] = True
                    budget -= costs[word]
                    taken.append(word)
                    continue
            elif (cost := sum(map(costs.__getitem__, missing := self._missing(word)))) <= budget:
                for needed in reversed(missing):
                    kept[needed] = True
                    taken.append(needed)
                budget -= cost
                continue
            if not self.skip_oversized:
                break
        return taken

    def _missing(self, word: int) -> list[int]:
        """Return the word and its chain of negators ("can't not go"), as far as they aren't kept yet."""
        chain: list[int] = []
        while word >= 0 and not self.kept[word] and len(chain) < _LONGEST_CHAIN:
            chain.append(word)
            word = self.negators.item(word)
        return chain
