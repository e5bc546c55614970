"""What the teacher has said so far, and asking it about more units.

A job is decided by its seed and the answers alone. So a rerun asks the same questions in the same order, and
gets from the store those that were answered before.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from lengthwise.core.arrays import Ints, Mask
from lengthwise.core.progress import Progress
from lengthwise.labelling.answer_store import AnswerStore
from lengthwise.labelling.label_set import NO_LABEL
from lengthwise.labelling.teachers.base import Teacher
from lengthwise.labelling.texts import CorpusTexts

NOT_ASKED = -2  # in place of a class number

_BATCH_UNITS = 20_000  # whose texts are in memory at once


class Answers(ABC):
    def __init__(self, copies: Ints, max_calls: int | None) -> None:
        self.copies = copies  # by unit, as is `given`
        self.given = np.full(len(copies), NOT_ASKED, np.int32)
        self.max_calls = max_calls
        self.asked = 0

    @property
    def calls_left(self) -> int:
        return 2**62 if self.max_calls is None else self.max_calls - self.asked

    @property
    def is_open(self) -> Mask:
        return self.given == NOT_ASKED

    @property
    def rows_without_label(self) -> int:
        """The rows to which the teacher gave no label. They count against the guarantee."""
        return int(self.copies[self.given == NO_LABEL].sum())

    def ask(self, units: Ints, purpose: str) -> None:
        """Get the answers for those of the units that lack one, in their order, as far as the calls go."""
        units = units[np.sort(np.unique(units, return_index=True)[1])]
        if len(units := units[self.given[units] == NOT_ASKED][: self.calls_left]):
            self._fetch(units, purpose)
            self.asked += int((self.given[units] != NOT_ASKED).sum())

    @abstractmethod
    def _fetch(self, units: Ints, purpose: str) -> None:
        """Fill in `given`."""


class TeacherAnswers(Answers):
    def __init__(
        self,
        texts: CorpusTexts,
        teacher: Teacher,
        store: AnswerStore,
        max_calls: int | None,
        progress: Progress,
    ) -> None:
        super().__init__(texts.copies, max_calls)
        self.texts, self.teacher, self.store, self.progress = texts, teacher, store, progress
        self.reused = 0
        self._lock = threading.Lock()
        self.stored = np.full(len(texts), NOT_ASKED, np.int32)  # from earlier runs
        numbers = {name: number for number, name in enumerate(teacher.labels.names)}
        hashes = np.fromiter(store.answers, np.int64, len(store.answers))
        classes = np.array([numbers.get(name or "", NO_LABEL) for name in store.answers.values()], np.int32)
        units = texts.hashes.searchsorted(hashes).clip(max=len(texts) - 1)
        is_ours = texts.hashes[units] == hashes
        self.stored[units[is_ours]] = classes[is_ours]

    @property
    def calls_left(self) -> int:
        return max(super().calls_left - self.teacher.wasted_calls, 0)

    def _fetch(self, units: Ints, purpose: str) -> None:
        self.given[units] = self.stored[units]
        new = units[self.given[units] == NOT_ASKED]
        self.reused += len(units) - len(new)
        if len(new):
            self.progress.step(purpose, len(new), "texts")
        for start in range(0, len(new), _BATCH_UNITS):
            batch = new[start : start + _BATCH_UNITS]

            def deliver(
                positions: Sequence[int], classes: Sequence[int], keep: bool = True, batch: Ints = batch
            ) -> None:
                answered = batch[list(positions)]
                if keep:
                    names = [
                        None if number == NO_LABEL else self.teacher.labels.names[number]
                        for number in classes
                    ]
                    self.store.add(self.texts.hashes[answered].tolist(), names)
                with self._lock:
                    self.given[answered] = classes
                    self.progress.advance(len(answered))

            self.teacher.ask(
                self.texts.table(batch), deliver, self.calls_left - (len(units) - len(new)) - start
            )

    def with_stored(self) -> Ints:
        """Return `given`, with the answers of earlier runs that this one didn't need."""
        return np.where(self.is_open, self.stored, self.given)
