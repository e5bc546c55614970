"""Choosing words within a budget."""

from collections.abc import Sequence

_LONGEST_CHAIN = 8  # keeps a page of "no no no" linear


class WordChoice:
    """Words are numbered across the batch. A word is taken together with its negator, or not at all."""

    def __init__(self, costs: Sequence[int], negators: Sequence[int], skip_misfits: bool) -> None:
        self.costs, self.negators, self.skip_misfits = costs, negators, skip_misfits
        self.kept = bytearray(len(costs))

    def choose(self, best_first: Sequence[int], protected: Sequence[int], budget: int) -> list[int]:
        """Keep one row's words. Returns those that may be given back, in the order they were taken."""
        costs, negators, kept = self.costs, self.negators, self.kept
        for word in protected:
            for needed in self._missing(word):
                kept[needed] = True
                budget -= costs[needed]
        taken: list[int] = []
        for word in best_first:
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
        if best_first and not taken and not protected:
            taken.append(next(word for word in best_first if negators[word] < 0))
            kept[taken[0]] = True
        return taken if protected else taken[1:]

    def give_back(self, taken: list[int], tokens: int) -> None:
        """Drop the last words taken until at least `tokens` are freed."""
        while taken and tokens > 0:
            word = taken.pop()
            self.kept[word] = False
            tokens -= self.costs[word]

    def _missing(self, word: int) -> list[int]:
        """Those of the word, its negator and that one's own ("can't not go") that aren't kept yet."""
        chain: list[int] = []
        while word >= 0 and not self.kept[word] and len(chain) < _LONGEST_CHAIN:
            chain.append(word)
            word = self.negators[word]
        return chain
