"""distilgpt2 on Amazon reviews: label agreement and BERTScore, as in the attention paper."""

import random
from pathlib import Path

from common import lengthwise, run_experiments

TRAINING_ROWS = 6000
TRAINING = ["--model", "distilbert/distilgpt2", "--epochs", 1, "--batch-size", 8, "--validation-share", 0.02]
JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
TEST_ROWS, FEWER_ROWS = 1000, 200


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


def evaluated(data: Path, work: Path, name: str, rows: int, options: list, measures: list) -> dict:
    path, source = work / f"generated-{name}.parquet", reviews(data, "test", 0, rows, work)
    written = lengthwise("generate", work / "generator", source, "-o", path, *options, "--overwrite")
    return {"generate": written} | lengthwise("evaluate-generated", path, "--classifier", JUDGE, *measures)


def with_label(data: Path, work: Path) -> dict:
    import pyarrow.parquet as pq

    result = evaluated(
        data, work, "label", TEST_ROWS, [], ["--train", reviews(data, "train", 0, TRAINING_ROWS, work)]
    )
    rows = pq.read_table(work / "generated-label.parquet", columns=["label", "keywords", "generated_text"])
    return result | {"samples": random.Random(0).sample(rows.to_pylist(), 3)}


def without_label(data: Path, work: Path) -> dict:
    return evaluated(data, work, "no-label", TEST_ROWS, ["--no-label"], ["--no-bertscore"])


def more_keywords(data: Path, work: Path) -> dict:
    return evaluated(data, work, "fifth", FEWER_ROWS, ["--keep", 0.2], [])


if __name__ == "__main__":
    experiments = (training, with_label, without_label, more_keywords)
    run_experiments(__doc__, {f"generator_{each.__name__}": each for each in experiments})
