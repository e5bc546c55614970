"""A text file's lines, through any compression and encoding."""

import codecs
import io
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from copy import deepcopy
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Self, TextIO

from lengthwise.core.errors import UsageError
from lengthwise.core.reading_settings import MAX_CHARACTERS
from lengthwise.corpus.compression import compression_of, open_unpacked
from lengthwise.corpus.parallel_scan import batches_from_workers
from lengthwise.corpus.table_file import BadRow, RecordFile, ScannedBatch, ScanOptions, ScanResult, in_chunks

UTF8 = "utf-8"
LONGEST_RECORD = 32 * MAX_CHARACTERS

_ENCODINGS = [
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1", "mac-roman", "koi8-r", "cp874", "cp932"),
    *("cp949", "euc_jp", "gb18030", "big5", *(f"cp{number}" for number in range(1250, 1258))),
]
# A few accents fit many code pages about equally, and these are the commonest.
_BONUS = dict.fromkeys(("Windows-1252", "ISO-8859-1", "MacRoman"), 0.03)
_AS_LATIN = {0xDC00 + byte: byte for byte in range(128, 256)}
_BLOCK_BYTES, _SAMPLE_LINES = 2**20, 1000


def encoding_of(data: bytes) -> str | None:
    """Detect the encoding, or return None for binary data.

    UTF-8 with a few damaged lines counts as UTF-8, so that those lines can be reported.
    """
    if not _is_wide(data):
        lines = [line for line in data.splitlines() if not line.isascii()][:2000]
        if sum(line.decode(UTF8, "ignore").encode() == line for line in lines) >= 0.3 * len(lines):
            return UTF8
        data = b"\n".join(lines)
    import chardet  # not before: it is slow to load, and UTF-8 needs none of it

    guesses = chardet.detect_all(data, ignore_threshold=True, include_encodings=_ENCODINGS)
    name = max(guesses, key=lambda g: g["confidence"] + _BONUS.get(g["encoding"] or "", 0))["encoding"]
    return name and codecs.lookup("cp1252" if name == "ISO-8859-1" else name).name


def _is_wide(data: bytes) -> bool:
    return data[:2] in (codecs.BOM_LE, codecs.BOM_BE) or data[:1024].count(0) > min(32, len(data) / 4)


class TextSource:
    """A text file with its compression and encoding.

    It counts as UTF-8 until a non-ASCII byte is seen, so reading its first rows never needs a pass over all
    of it.
    """

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.encoding, self.settled = path, encoding or UTF8, encoding is not None
        self.compression = compression_of(path)
        with self.binary() as file:
            if not (head := file.read(_BLOCK_BYTES)).isascii() or _is_wide(head):
                self.settle()
        self.is_blank = len(head) < _BLOCK_BYTES and not head.removeprefix(codecs.BOM_UTF8).strip()
        # If lines end in LF, a lone CR is text.
        self.newline = "\n" if b"\n" in head.rstrip(b"\r\n\0") else ""

    def settle(self) -> str:
        """Return the encoding, detecting it from the first non-ASCII block if it is not known yet."""
        if not self.settled:
            with self.binary() as file:
                blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES), b"")
                found = encoding_of(next((b for b in blocks if not b.isascii() or _is_wide(b)), b""))
            if found is None:
                raise UsageError(
                    f"{self.path} is not a text file. Unpack it, or say what it is with --format."
                )
            self.encoding, self.settled = found, True
        return self.encoding

    @property
    def is_wide(self) -> bool:
        return self.encoding.startswith(("utf-16", "utf-32"))

    def binary(self) -> AbstractContextManager[BinaryIO]:
        return open_unpacked(self.path, self.compression)

    @contextmanager
    def text(self, encoding: str, offset: int = 0) -> Iterator[TextIO]:
        with self.binary() as file:
            if offset:
                file.seek(offset)
            try:
                yield io.TextIOWrapper(file, encoding, newline=self.newline)
            except UnicodeError:
                raise UsageError(f"{self.path} is not {self.encoding} throughout. Give --encoding.") from None

    def sample(self) -> list[str]:
        lines, found = Lines(self), []
        for line in islice(lines, _SAMPLE_LINES):
            found.append(line[: LONGEST_RECORD // 4])
            if lines.offset > _BLOCK_BYTES and len(found) > 1:
                break
        return found

    def start(self) -> str:
        """Return the first characters, even of a file that is one huge line."""
        with self.binary() as file:
            return file.read(2**16).decode(self.encoding, "replace").lstrip("\ufeff \t\r\n")


def _raw_lines(source: TextSource, offset: int) -> Generator[str, int | None, None]:
    """Yield one line at a time, or whole lines of at least the size that is passed to `send`.

    The first value is an empty string.
    """
    size = yield ""
    # Latin-1 maps bytes to characters one to one, so lengths are offsets.
    with source.text(source.encoding if source.is_wide else "latin-1", offset) as file:
        while True:
            start = file.read(size - 1) if size else ""
            size = yield start + file.readline(LONGEST_RECORD)


class Lines:
    """An iterator over lines from an offset.

    It tracks its offset and line number, for chunk boundaries and messages.
    """

    def __init__(self, source: TextSource, offset: int = 0) -> None:
        self.source, self.offset, self.number = source, offset, 0
        self.held: list[str] = []  # the lines of the record that is being parsed, not yet decoded
        self.problem: str | None = None  # with decoding them
        self._again: deque[str] = deque()
        self._unread = _raw_lines(source, offset)
        next(self._unread)

    def __iter__(self) -> Iterator[str]:
        again, unread = self._again, self._unread
        while raw := again.popleft() if again else next(unread):
            self.offset += len(raw)
            self.number += 1
            if len(raw) == LONGEST_RECORD:
                raise UsageError(
                    f"{self.source.path}, line {self.number}: the line is past the limit of "
                    f"{LONGEST_RECORD:,} characters. Split it into rows."
                )
            self.held.append(raw)
            yield raw if raw.isascii() else self._decoded(raw)

    def take_block(self, size: int) -> bytes:
        """Return the next `size` bytes and the rest of their last line. `leave_block` must follow."""
        waiting = "".join(self._again)
        self._again.clear()
        return (waiting + self._unread.send(max(1, size - len(waiting)))).encode("latin-1")

    def leave_block(self, block: bytes, used: int) -> None:
        """Consume the first `used` bytes of the block, and put the rest back to be read again."""
        self.offset += used
        self.number += block.count(b"\n", 0, used)
        rest = io.StringIO(block[used:].decode("latin-1"), newline="\n")
        self._again.extend(iter(partial(rest.readline, LONGEST_RECORD), ""))

    def _decoded(self, raw: str) -> str:
        if not self.source.is_wide:
            data, encoding = raw.encode("latin-1"), self.source.settle()
            try:
                raw = data.decode(encoding)
            except UnicodeDecodeError:
                raw = data.decode(encoding, "surrogateescape").translate(_AS_LATIN)
                if encoding != "cp1252":  # Windows itself reads the five bytes that it lacks as controls
                    self.problem = f"this is not {encoding}, unlike the rest. Fix it, or give --encoding."
        return raw.removeprefix("\ufeff")  # files that were joined have a BOM at each join

    def begin_record(self) -> None:
        self.held, self.problem = [], None

    def bad(self, problem: str) -> BadRow:
        content = "".join(raw if raw.isascii() else self._decoded(raw) for raw in self.held)
        return BadRow(str(self.source.path), self.number - len(self.held) + 1, problem, content)

    def keep_first_line(self) -> None:
        """Cut the current record to its first line, and put the others back to be read again."""
        self._again.extendleft(reversed(self.held[1:]))
        self.offset -= sum(map(len, self.held[1:]))
        self.number -= len(self.held) - 1
        del self.held[1:]


class TextFile(RecordFile):
    def __init__(self, source: TextSource) -> None:
        super().__init__(source.path)
        self.source = source
        self.seekable = source.compression is None and not source.is_wide

    def cursor(self, start: int) -> Any:
        return Lines(self.source, start)

    def _parsed_block(
        self,
        parse: Callable[[bytes, int, int, int], ScannedBatch | None],
        lines: Lines,
        stop: int,
        max_rows: int,
    ) -> ScannedBatch | None:
        """Offer the next lines to a fast parser of UTF-8, and put back those that it doesn't take."""
        if self.source.is_wide or self.source.newline != "\n":
            return None
        block, batch = lines.take_block(stop - lines.offset), None
        if block.isascii() or self.source.settle() == UTF8:
            batch = parse(block, lines.offset, stop, max_rows)
        lines.leave_block(block, batch.ends[-1] - lines.offset if batch else 0)
        return batch

    def scan(self, scan: ScanOptions) -> ScanResult:
        if scan.spread is None:
            return super().scan(scan)
        fresh = deepcopy(self)
        fresh.source = self.source  # an encoding that one worker has found spares later ones the search
        return in_chunks(batches_from_workers(self, fresh, scan), scan)

    def absorb(self, other: Self) -> None:
        if other.source.settled:
            self.source.encoding, self.source.settled = other.source.encoding, True

    def decisions(self) -> dict[str, Any]:
        source = self.source
        return super().decisions() | {"compression": source.compression, "encoding": source.encoding}


class LineFile(TextFile):
    """A record on each line that is not blank."""

    @abstractmethod
    def parse(self, line: str) -> Any:
        """Return the line's record, or a string that says what is wrong."""

    def records(self, lines: Lines) -> Iterator[Any]:
        for line in lines:
            if line.strip(" \t\r\n\x1a"):
                record = lines.problem or self.parse(line)
                yield lines.bad(record) if type(record) is str else record
            lines.begin_record()
