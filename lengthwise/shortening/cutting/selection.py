"""Choosing words within a budget."""

import numpy as np

from lengthwise.core.arrays import Ints, Mask, bounds_of

_LONGEST_CHAIN = 8  # keeps a page of "no no no" linear


class WordChoice:
    """Words are numbered across the batch. A word is taken together with its negator, or not at all.

    Row r has the words `bounds[r]:bounds[r + 1]`, and that stretch of `order` has them from best to worst.
    """

    def __init__(
        self, costs: Ints, negators: Ints, protected: Mask, order: Ints, bounds: Ints, skip_misfits: bool
    ) -> None:
        self.costs, self.negators, self.protected = costs, negators, protected
        self.order, self.bounds, self.skip_misfits = order, bounds, skip_misfits
        self.kept = np.zeros(len(costs), bool)
        self._spare: dict[int, list[int]] = {}

    def choose(self, budgets: Ints) -> None:
        """All rows at once take their words up to the first that doesn't fit. Few go on from there."""
        self.budgets, starts, ends = budgets, self.bounds[:-1], self.bounds[1:]
        turns, unusual = self._turns()
        spent = bounds_of(np.bincount(turns, self.costs, len(turns)).astype(np.int64))
        limits = spent[starts] + np.minimum(budgets, spent[-1])
        stops = np.minimum(spent.searchsorted(limits, "right") - 1, ends)
        self.kept[:] = turns < np.repeat(stops, ends - starts)
        afresh = (np.diff(bounds_of(unusual | self.protected)[self.bounds]) > 0) | (stops == starts)
        left = limits - spent[stops]
        for row in np.flatnonzero(afresh).tolist():
            self._choose_word_by_word(row)
        for row in np.flatnonzero(~afresh & (left > 0) & self.skip_misfits).tolist():
            self._take(self.order[stops[row] : ends[row]], int(left[row]))

    def give_back(self, row: int, tokens: int) -> bool:
        """Drop the last words taken until at least `tokens` are freed. False if there was none to drop."""
        if row not in self._spare:
            self._choose_word_by_word(row)
        had_any = bool(spare := self._spare[row])
        while spare and tokens > 0:
            word = spare.pop()
            self.kept[word] = False
            tokens -= self.costs[word]
        return had_any

    def _turns(self) -> tuple[Ints, Mask]:
        """When each word is taken, for itself or as a negator. And which chains are too long."""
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
        """This also notes the words that may be given back, in the order they were taken."""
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
        self._spare[row] = taken if protected else taken[1:]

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
            if not self.skip_misfits:
                break
        return taken

    def _missing(self, word: int) -> list[int]:
        """Those of the word, its negator and that one's own ("can't not go") that aren't kept yet."""
        chain: list[int] = []
        while word >= 0 and not self.kept[word] and len(chain) < _LONGEST_CHAIN:
            chain.append(word)
            word = self.negators.item(word)
        return chain
