"""A chat model behind an OpenAI-compatible URL.

A server's messages may quote the text or the key, so none of their words are shown or logged.
"""

import logging
import os
import random
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import openai
import pyarrow as pa

from lengthwise.core.errors import LengthwiseError, UsageError
from lengthwise.labelling.commands import KEY_VARIABLE
from lengthwise.labelling.label_set import NO_LABEL
from lengthwise.labelling.teachers.base import Deliver, Teacher
from lengthwise.labelling.teachers.prompt import Prompt

FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 0.5, 120
MAX_FAILURES = 6  # of one request, for which the server was down or broken
MAX_BUSY_SECONDS = 600  # that the server may turn every request away

_SENT_HEADERS = {
    "host",
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "user-agent",
    "x-stainless-raw-response",  # the client reads this one back
}
_BUSY, _BAD_REQUEST = (429, 503), (400, 413, 422)
_MAX_BAD_REQUESTS = 20  # in a row; by then it isn't the texts
_ANSWER_TOKENS = 32  # beyond the longest label's bytes
_GRACE_SECONDS = 10  # for the requests in flight after Ctrl-C, since they are paid for
_SAVED = "The answers so far are saved, and the same command goes on from there."


class _BadRequest(Exception):
    """The server won't take this request as it is."""


class _Stopped(Exception):
    """The calls have run out, or another request has failed."""


class ChatTeacher(Teacher):
    def __init__(self, model: str, url: str, prompt: Prompt, concurrency: int, timeout: float) -> None:
        super().__init__(model, prompt.labels)
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise UsageError(
                "--teacher-url takes an address such as http://localhost:11434/v1, with no password or "
                f"query. A key goes in the environment variable {KEY_VARIABLE}."
            )
        self.url = url.rstrip("/").removesuffix("/chat/completions")
        self.prompt, self.concurrency, self.timeout = prompt, concurrency, timeout
        self._options: dict[str, Any] | None = None  # those that the server takes, once known
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._calls_left = self._bad_requests = 0
        self._paused_until, self._last_answer = 0.0, time.monotonic()

    def identity(self) -> Any:
        return [self.url, self.name, self.prompt.system, self.prompt.max_characters]

    def description(self) -> list[str]:
        key = "with the key in" if os.environ.get(KEY_VARIABLE) else "with no key, since there is none in"
        return [
            f"The teacher is {self.name} at {self.url}, {key} {KEY_VARIABLE}.",
            f"It gets {self.concurrency} requests at a time, each with at most "
            f"{self.prompt.max_characters:,} characters of a text.",
            "",
            "System message:",
            *(f"  {line}".rstrip() for line in self.prompt.system.splitlines()),
            "User message:",
            *(
                f"  {line}"
                for line in self.prompt.user(*["(one row's text)"] * (1 + self.prompt.has_pairs)).splitlines()
            ),
        ]

    @cached_property
    def _client(self) -> openai.OpenAI:
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UsageError(f"{KEY_VARIABLE} has characters that no key can have. Set it again.")

        def with_our_key_alone(request: Any) -> None:
            """The client would send OpenAI's key and organisation from the environment to any server."""
            for name in set(request.headers) - _SENT_HEADERS:
                del request.headers[name]
            if key:
                request.headers["Authorization"] = f"Bearer {key}"

        http = openai.DefaultHttpxClient(
            follow_redirects=False, event_hooks={"request": [with_our_key_alone]}
        )
        return openai.OpenAI(
            base_url=self.url, api_key="unused", max_retries=0, timeout=self.timeout, http_client=http
        )

    def ask(self, texts: pa.Table, deliver: Deliver, max_calls: int) -> None:
        rows = list(zip(*(column.to_pylist() for column in texts.columns), strict=True))
        waiting, errors = iter(range(len(rows))), list[BaseException]()
        self._calls_left, self._last_answer = max_calls, time.monotonic()

        def work() -> None:
            try:
                for position in waiting:
                    self._answer(rows[position], position, deliver)
            except _Stopped:
                pass
            except BaseException as error:
                errors.append(error)
                self._stop.set()

        with _without_request_logs(), suppress(_Stopped):
            if self._options is None:
                deliver([next(waiting)], [self._first_answer(rows[0])])
            threads = [
                threading.Thread(target=work, daemon=True) for _ in range(min(self.concurrency, len(rows)))
            ]
            try:
                for thread in threads:
                    thread.start()
                while any(thread.is_alive() for thread in threads):
                    time.sleep(0.01)
            finally:
                self._stop.set()
                deadline = time.monotonic() + _GRACE_SECONDS
                for thread in filter(threading.Thread.is_alive, threads):
                    thread.join(max(deadline - time.monotonic(), 0))
        if errors:
            raise errors[0]
        self._stop.clear()

    def _first_answer(self, row: Sequence[str]) -> int:
        """Ask about one row alone, with fewer and fewer options until the server answers in full.

        Only a plain request works everywhere. A reasoning model takes neither a temperature nor a short
        limit.
        """
        limit = {"max_tokens": _ANSWER_TOKENS + max(len(name.encode()) for name in self.labels.names)}
        greedy, schema = {"temperature": 0}, {"response_format": self.prompt.schema}
        tries: list[dict[str, Any]] = [greedy | limit | schema, greedy | limit, greedy, schema, {}]
        was_thinking = False
        for options in tries:
            if was_thinking and "max_tokens" in options:
                continue
            with suppress(_BadRequest):
                number, was_thinking = self._request(row, options)
                if not (was_thinking and "max_tokens" in options):
                    self._options = options
                    return number
            self.wasted_calls += 1
        raise UsageError(
            f"{self.url} refuses even a plain request for the model {self.name!r}. Check --teacher, and that "
            "the prompt, which --dry-run shows, fits the model with --max-characters of text."
        )

    def _answer(self, row: Sequence[str], position: int, deliver: Deliver) -> None:
        try:
            number, _ = self._request(row, self._options or {})
        except _BadRequest:
            with self._lock:
                self._bad_requests += 1
            if self._bad_requests >= _MAX_BAD_REQUESTS:
                raise LengthwiseError(
                    f"{self.url} refused {_MAX_BAD_REQUESTS} requests in a row as bad. Check its log and "
                    f"your account, or lower --max-characters. {_SAVED}"
                ) from None
            deliver([position], [NO_LABEL], keep=False)
        else:
            self._bad_requests = 0
            deliver([position], [number])

    def _request(self, row: Sequence[str], options: dict[str, Any]) -> tuple[int, bool]:
        """Return the class, and whether the model ran out of tokens before it began to answer."""
        messages: Any = [
            {"role": "system", "content": self.prompt.system},
            {"role": "user", "content": self.prompt.user(*row)},
        ]
        failures = pauses = 0
        while True:
            self._take_turn()
            try:
                response = self._client.chat.completions.with_raw_response.create(
                    model=self.name, messages=messages, **options
                )
                return self._read(response.http_response.json(), row)
            except openai.APIStatusError as error:
                self._raise_unless_passing(error)
                problem, is_busy = f"answers with status {error.status_code}", error.status_code in _BUSY
                is_free, asked_pause = is_busy, _retry_after(error.response.headers)
            except openai.APITimeoutError:
                problem, is_busy, is_free, asked_pause = (
                    f"gives no answer in {self.timeout:g} s (--timeout)",
                    False,
                    False,
                    None,
                )
            except openai.APIConnectionError as error:
                is_free = type(error.__cause__).__name__ == "ConnectError"
                problem, is_busy, asked_pause = "can't be reached", False, None
                if is_free and self._options is None:
                    raise UsageError(
                        f"{self.url} {problem}. Start the server, or check --teacher-url."
                    ) from None
            except (ValueError, LookupError, TypeError, AttributeError):
                problem, is_busy, is_free, asked_pause = "answers with no chat completion", False, False, None
            failures, pauses = failures + (not is_busy), pauses + 1
            if (
                failures >= MAX_FAILURES
                or time.monotonic() - self._last_answer > MAX_BUSY_SECONDS + self.timeout
            ):
                raise LengthwiseError(f"{self.url} {problem}, again and again. {_SAVED}")
            pause = FIRST_PAUSE_SECONDS * 2 ** min(pauses - 1, 6) * random.uniform(0.75, 1.25)
            pause = min(pause if asked_pause is None else max(asked_pause, pause / 16), MAX_PAUSE_SECONDS)
            with self._lock:
                self._calls_left += is_free
                self.wasted_calls += not is_free
                if is_busy:  # every request waits, since the server has asked for less
                    self._paused_until = max(self._paused_until, time.monotonic() + pause)
            self._stop.wait(pause)

    def _take_turn(self) -> None:
        while (pause := self._paused_until - time.monotonic()) > 0 and not self._stop.wait(pause):
            pass
        with self._lock:
            if self._stop.is_set() or self._calls_left <= 0:
                raise _Stopped
            self._calls_left -= 1

    def _raise_unless_passing(self, error: openai.APIStatusError) -> None:
        status = error.status_code
        if status in (401, 403):
            raise UsageError(
                f"{self.url} refused the key (status {status}). Put a valid one in {KEY_VARIABLE}."
            ) from None
        if status == 402 or error.code == "insufficient_quota":
            raise LengthwiseError(f"{self.url} says that the account has no credit left. {_SAVED}") from None
        if status in _BAD_REQUEST or error.type == "exceed_context_size_error":
            raise _BadRequest from None
        if status < 500 and status not in (408, 409, *_BUSY):
            raise UsageError(
                f"{self.url} has no chat model {self.name!r} (status {status}). Check --teacher, and "
                "--teacher-url, which usually ends in /v1. A redirect is not followed."
            ) from None

    def _read(self, completion: dict[str, Any], row: Sequence[str]) -> tuple[int, bool]:
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        message, ending = choice["message"], choice.get("finish_reason")
        content = message.get("content") if isinstance(message.get("content"), str) else ""
        with self._lock:
            self._last_answer = time.monotonic()
            self.usage.update(
                {name: usage[name] for name in ("prompt_tokens", "completion_tokens") if usage.get(name)}
            )
            self.usage["texts_cut"] += max(map(len, row)) > self.prompt.max_characters
        if message.get("refusal") or ending in ("content_filter", "length"):
            return NO_LABEL, ending == "length" and (not content.strip() or "<think>" in content)
        return self.prompt.class_of(content), False


def _retry_after(headers: Any) -> float | None:
    with suppress(KeyError, ValueError):
        return max(float(headers["retry-after"]), 0)
    return None


@contextmanager
def _without_request_logs() -> Iterator[None]:
    """The client logs each request's body if a program has turned on debugging."""
    logger = logging.getLogger("openai")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
