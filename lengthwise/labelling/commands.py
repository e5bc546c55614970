"""The command `label` and its options. Nothing here may be slow to import."""

from typing import Any, Self

from pydantic import model_validator

from lengthwise.classification.settings import ClassifierChoices, LabelMapOption
from lengthwise.core import options as o
from lengthwise.core.command_base import Command
from lengthwise.core.settings import BERT_BASE, MINILM, ModelName, Settings, Several, same_as, setting

KEY_VARIABLE = "LENGTHWISE_TEACHER_KEY"
URL_CALLS = 10_000  # by default

_FOR_A_URL = ("instructions", "concurrency", "max_characters", "timeout")
_FOR_A_TEACHER = ("agreement", "confidence", "max_calls", "answers", "label_map", "teacher_url")


class _TeacherOptions(LabelMapOption):
    panel = "Teacher"

    teacher: Any = setting(
        None,
        "A classifier, an NLI model, or with --teacher-url a chat model's name. In Python also a function "
        "from a list of texts to their labels.",
        metavar="NAME",
        shown="none: the labels' names alone",
        reads="model",
    )
    teacher_url: str | None = setting(
        None,
        f"An OpenAI-compatible server, such as http://localhost:11434/v1. A key goes in {KEY_VARIABLE}.",
        metavar="URL",
    )
    instructions: str | None = setting(None, "More for a chat model to know about the task.")
    concurrency: int = setting(8, "Requests at a time.", ge=1, le=512)
    max_characters: int = setting(4000, "A chat model gets only this much of a text.", ge=1)
    timeout: float = setting(120, "Seconds to wait for one answer.", gt=0)
    answers: str | None = setting(
        None, "Where the teacher's answers are kept.", metavar="DIR", shown=".lengthwise-answers beside OUT"
    )


class _PromiseOptions(Settings):
    panel = "Guarantee and spending"

    agreement: float = setting(
        0.95, "The share of rows that must have the teacher's label.", metavar="SHARE", gt=0, le=1
    )
    confidence: float = setting(0.95, "How sure that must be.", metavar="SHARE", ge=0.5, lt=1)
    max_calls: int | None = setting(
        None, "Never ask the teacher more often.", shown=f"{URL_CALLS:,} for a URL", ge=1
    )
    dry_run: bool = setting(False, "Show the prompt and the limits, and call no one.")


class _StudentOptions(Settings):
    panel = "Student"

    stages: Several[str] = setting(
        ("linear", "embeddings"), "The student's stages.", metavar="STAGE,...", min_length=1
    )
    embedding_model: ModelName = same_as(ClassifierChoices, "embedding_model", MINILM)
    model: ModelName = setting(
        BERT_BASE, "The model that a transformer stage fine-tunes.", shown="BERT base", reads="model"
    )
    save_model: str | None = setting(
        None, "Keep the student, as a classifier.", metavar="DIR", writes="classifier"
    )
    seed: int = setting(0, "Decides which rows are drawn.", ge=0)


class Label(
    Command,
    _TeacherOptions,
    _PromiseOptions,
    _StudentOptions,
    o.MirrorOption,
    o.AddedColumnOptions,
    o.LabelledOptions,
    o.EngineOptions,
):
    """Label a corpus from few calls to a slow teacher. Adds prediction, score and answered_by.

    The teacher gets the rows that a cheap student is least sure of, and random ones that prove the agreement.
    No answer is paid for twice: repeat an interrupted command to continue it.
    """

    job = "labelling.job"
    examples = (
        "tickets.parquet -o labelled.parquet --labels intents.yaml --teacher llama3 "
        "--teacher-url http://localhost:11434/v1 --save-model model",
        "reviews.csv -o labelled.csv --teacher distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "news.csv -o labelled.csv --labels sport,politics,business --teacher facebook/bart-large-mnli",
        "news.csv -o labelled.csv --labels sport,politics,business",
        "partly-labelled.csv -o to-label.csv --next 50",
    )
    labels: Any = setting(
        None,
        "The classes: a,b,c, or a YAML or JSON file from each name to its description.",
        metavar="A,B,...|FILE",
        reads="file",
    )
    next: int | None = setting(
        None, "Write only this many rows: those that a person should label next.", ge=1
    )

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.teacher_url and not isinstance(self.teacher, str):
            raise ValueError(
                "--teacher-url needs the name of a chat model on that server. Add --teacher NAME."
            )
        if self.next is not None:
            self._refuse(
                ("teacher", "save_model", "mirror", "dry_run", "column_prefix"), "doesn't go with --next"
            )
        else:
            self._refuse(
                ("label_column", "label_separator", "empty_labels"), "is for --next, which reads labels"
            )
        if self.teacher is None:
            self._refuse(_FOR_A_TEACHER, "needs a --teacher")
        if self.teacher_url is None:
            self._refuse(_FOR_A_URL, "is for a chat model, with --teacher-url")
        if "transformer" not in self.stages:
            self._refuse(
                ("model",), "is for a student with a transformer stage. A teacher is named by --teacher"
            )
        if "embeddings" not in self.stages and (self.teacher is not None or self.next):
            self._refuse(("embedding_model",), "is for a student with an embeddings stage")
        return self

    def _refuse(self, names: tuple[str, ...], reason: str) -> None:
        for name in names:
            if getattr(self, name) != type(self).model_fields[name].default:
                raise ValueError(f"--{name.replace('_', '-')} {reason}. Leave it out.")
