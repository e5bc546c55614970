"""Rasa's NLU training data, in its JSON or its YAML format: a row for each example, with its intent."""

import json
import re
from collections.abc import Iterator
from typing import Any

from lengthwise.core.errors import UsageError, first_line
from lengthwise.corpus.edits import Source
from lengthwise.corpus.json_files import JsonFile, as_record
from lengthwise.corpus.table_file import BadRow, Cursor
from lengthwise.corpus.text_files import LONGEST_RECORD, TextSource
from lengthwise.corpus.tools.base import Export

TITLE = "Rasa"

_JSON_START = re.compile(r'\{\s*"rasa_nlu_data"\s*:')
# [Oslo](city), [Oslo]{"entity": "city"} or [Oslo][{"entity": "city"}, ...]
_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]+\)|\{[^{}]+\}|\[\{[^\[\]]+\}\])")


def has_marks(source: Source) -> bool:
    return source.format == RasaFile.format or {"text", "intent", "entities"} <= set(source.schema.names)


def read(source: Source) -> Export | None:
    return Export(TITLE, answers=["intent"]) if "intent" in source.schema.names else None


def is_json_document(source: TextSource) -> bool:
    return _JSON_START.match(source.start()) is not None


class RasaFile(JsonFile):
    """A file of Rasa training data. It is one document, so it is read whole."""

    format = "rasa"

    def __init__(self, source: TextSource) -> None:
        super().__init__(source)
        self.seekable = False

    def cursor(self, start: int) -> Cursor:
        return Cursor()

    def records(self, cursor: Cursor) -> Iterator[dict[str, Any] | BadRow]:
        for number, example in enumerate(self._examples(), start=1):
            cursor.offset += len(written := json.dumps(example))
            record = as_record(example, written)
            yield (
                BadRow(str(self.path), number, record, written, "example")
                if isinstance(record, str)
                else record
            )

    def _examples(self) -> list[Any]:
        import yaml

        with self.source.text(self.source.settle()) as file:
            text = file.read(LONGEST_RECORD + 1).removeprefix("\ufeff")
        if len(text) > LONGEST_RECORD:
            raise UsageError(f"{self.path} is past the limit of {LONGEST_RECORD:,} characters. Split it.")
        try:
            if is_json_document(self.source):
                return list(json.loads(text)["rasa_nlu_data"]["common_examples"])
            # This loader builds only strings, lists and dicts, so the intents yes and no stay words.
            items = yaml.load(text, yaml.BaseLoader)["nlu"]
            return [row for item in items if "intent" in item for row in _rows_of_intent(item)]
        except (ValueError, RecursionError, yaml.YAMLError) as error:
            mark = getattr(error, "problem_mark", None)
            where = f"{self.path}, line {mark.line + 1}" if mark else self.path
            raise UsageError(f"{where} can't be parsed: {first_line(error)}. Fix the file.") from None
        except (KeyError, TypeError):
            raise UsageError(
                f"{self.path} is not Rasa's training data, which lists intents and their examples under nlu, "
                "or common_examples under rasa_nlu_data. Save the rows as CSV or JSON Lines."
            ) from None


def _rows_of_intent(item: dict[str, Any]) -> list[dict[str, str]]:
    examples = item.get("examples") or []
    if isinstance(examples, str):
        texts = [line.strip()[1:] for line in examples.splitlines() if line.strip().startswith("-")]
    else:
        texts = [example if isinstance(example, str) else example["text"] for example in examples]
    return [{"text": _ENTITY.sub(r"\1", text.strip()), "intent": str(item["intent"])} for text in texts]
