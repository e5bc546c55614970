"""distilgpt2 on Amazon reviews: label agreement and BERTScore, their controls, and speed."""

import random
import time
from pathlib import Path

from common import lengthwise, run_experiments

TRAINING_ROWS, BRIEF_TRAINING_ROWS = 6000, 600
TRAINING = ["--model", "distilbert/distilgpt2", "--epochs", 1, "--batch-size", 8, "--validation-share", 0.02]
JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEST_ROWS, CONTROL_ROWS, TIMED_ROWS = 1000, 200, 64

PLAIN = {"repetition_penalty": 1, "label_guidance": 1, "keyword_boost": 0}


def reviews(data: Path, part: str, start: int, rows: int, work: Path, corpus: str = "amazon") -> Path:
    """With words for labels, as in the paper's prompts."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    path = work / f"{corpus}-{part}-{start}-{rows}.parquet"
    if not path.exists():
        work.mkdir(parents=True, exist_ok=True)
        table = pq.read_table(data / corpus / f"{part}.parquet").slice(start, rows)
        labels = pa.array(["negative", "positive"]).take(table["label"])
        pq.write_table(pa.table({"text": table["text"], "label": labels}), path)
    return path


def training(data: Path, work: Path) -> dict:
    rows = reviews(data, "train", 0, TRAINING_ROWS, work)
    return lengthwise("train-generator", rows, "-o", work / "generator", *TRAINING)


def in_process(rows: Path, folder: Path) -> tuple:
    """The generator, and a request for each row."""
    import pyarrow.parquet as pq
    import torch

    from lengthwise import Shortener
    from lengthwise.methods.generating.generator import Generator
    from lengthwise.methods.generating.keywords import keywords_of
    from lengthwise.methods.generating.spec import GeneratorSpec, Request

    spec, table = GeneratorSpec.load(str(folder)), pq.read_table(rows).to_pydict()
    shortener = spec.shortener()
    tokens = shortener.tokenizer.tokenize(table["text"])
    keywords = keywords_of(shortener, tokens, Shortener._from_spec(shortener)._score(tokens))
    requests = [Request.of(label, words, 0) for label, words in zip(table["label"], keywords, strict=True)]
    return Generator(spec, torch.device("cpu")), requests


def judged(data: Path, work: Path, name: str, rows: int, options: list, measures: list) -> dict:
    path, source = work / f"generated-{name}.parquet", reviews(data, "test", 0, rows, work)
    if name == "flipped":
        source = flipped(source)
    written = lengthwise("generate", work / "generator", source, "-o", path, *options, "--overwrite")
    return {"generate": written} | lengthwise("evaluate-generated", path, "--classifier", JUDGE, *measures)


def flipped(source: Path) -> Path:
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    table, path = pq.read_table(source), source.with_stem(source.stem + "-flipped")
    other = pc.if_else(pc.equal(table["label"], "positive"), "negative", "positive")
    pq.write_table(table.append_column("other", other), path)
    return path


def with_label(data: Path, work: Path) -> dict:
    import pyarrow.parquet as pq

    result = judged(
        data, work, "label", TEST_ROWS, [], ["--train", reviews(data, "train", 0, TRAINING_ROWS, work)]
    )
    rows = pq.read_table(work / "generated-label.parquet", columns=["label", "keywords", "generated_text"])
    return result | {"samples": random.Random(0).sample(rows.to_pylist(), 3)}


def without_label(data: Path, work: Path) -> dict:
    return judged(data, work, "no-label", TEST_ROWS, ["--no-label"], ["--no-bertscore"])


def controls(data: Path, work: Path) -> dict:
    alone = ["--generated-column", "keywords", "--limit", CONTROL_ROWS]
    return {
        "flipped": judged(
            data, work, "flipped", CONTROL_ROWS, ["--label-column", "other"], ["--no-bertscore"]
        ),
        "fifth": judged(data, work, "fifth", CONTROL_ROWS, ["--keep", 0.2], []),
        "keywords_alone": lengthwise("evaluate-generated", work / "generated-label.parquet", *alone),
    }


def speed(data: Path, work: Path) -> dict:
    """Tokens a second in one process, against transformers' `generate` on one prompt at a time."""
    import torch

    from lengthwise.core.generator_settings import Sampling

    # A brief training is enough to teach it where a review ends, which is all that speed depends on.
    if not (folder := work / "brief-generator").exists():
        rows = reviews(data, "train", 0, BRIEF_TRAINING_ROWS, work)
        lengthwise("train-generator", rows, "-o", folder, *TRAINING)
    generator, requests = in_process(reviews(data, "test", 0, TIMED_ROWS, work), folder)
    plain, prompter, rates = Sampling(**PLAIN), generator.spec.prompter, {}

    def one_by_one() -> int:
        torch.manual_seed(0)
        options = plain.model_dump(include={"max_new_tokens", "temperature", "top_k", "top_p"})
        prompts = [
            torch.tensor([prompter.prompt(r.label, r.keywords, r.seed, 512).ids]) for r in requests[:10]
        ]
        return sum(
            generator.model.generate(ids, do_sample=True, **options).numel() - ids.numel() for ids in prompts
        )

    ways = {
        "one_by_one": one_by_one,
        "batched": lambda: sum(each.tokens for each in generator.write(requests, plain)),
        "batched_with_defaults": lambda: sum(each.tokens for each in generator.write(requests, Sampling())),
    }
    for name, way in ways.items():
        started = time.perf_counter()
        rates[name] = way() / (time.perf_counter() - started)
    return {
        "tokens_per_second": rates,
        "times": {name: rate / rates["one_by_one"] for name, rate in rates.items()},
    }


if __name__ == "__main__":
    experiments = (training, with_label, without_label, controls, speed)
    run_experiments(__doc__, {f"generator_{each.__name__}": each for each in experiments})
