"""Which classes are filled out with generated rows, and how those are written."""

from typing import Any, Literal

from lengthwise.core.settings import ModelName, Settings, same_as, setting
from lengthwise.generation.settings import GeneratorSettings, Prompts, Sampling
from lengthwise.shortening.settings import ShortenChoices

SamplingName = Literal["guided", "plain", "varied"]

_SAMPLINGS: dict[SamplingName, dict[str, Any]] = {
    "guided": {},
    "plain": {"label_guidance": 1},
    "varied": {"label_guidance": 1, "temperature": 1, "top_k": 200, "top_p": 0.95},
}


class AugmentSettings(Settings):
    """What `augment` and its comparison both take."""

    panel = "Generated rows"

    generator: ModelName = setting(
        GeneratorSettings.model_fields["model"].default,
        "A folder from `train-generator`, or a causal language model to train on the rows first.",
        metavar="MODEL",
        reads="model",
    )
    label: Any = setting(
        None, "A class to fill out. Repeatable.", shown="those under a third of the largest", repeats=True
    )
    fill_to: int | None = setting(
        None, "Fill out every class with fewer rows than this.", shown="the largest class's rows", ge=1
    )
    per_row: float = setting(2, "The most rows that a class gains for each of its own.", gt=0, le=100)
    max_new_tokens: int = same_as(Sampling, "max_new_tokens", 200)
    prompts: Prompts = setting("keywords", "What it is trained to write from: keywords, or evidence clauses.")
    generator_epochs: int = setting(2, "Its passes over the rows.", ge=1)
    scorer_model: ModelName | None = same_as(
        ShortenChoices, "model", help="The model that picks its keywords.", shown="BERT base"
    )

    def sampling_named(self, name: SamplingName, seed: int) -> Sampling:
        return Sampling.of(**_SAMPLINGS[name], max_new_tokens=self.max_new_tokens, seed=seed)
