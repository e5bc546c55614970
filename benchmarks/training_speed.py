"""Training tokens a second of `lengthwise train` with one worker, against a transformers Trainer."""

import tempfile
from pathlib import Path
from typing import Any

from common import BERT_TINY, SMALL_TRAINING, arguments, lengthwise, row_slice, save

ROWS = {"imdb": 1280, "amazon": 3200}


def trainer_rate(path: Path, sampling: str, folder: Path) -> float:
    """Rows are tokenised beforehand, and padding is not counted, as in our own figure."""
    import pyarrow.parquet as pq
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

    tokenizer = AutoTokenizer.from_pretrained(BERT_TINY)
    rows = [
        dict(tokenizer(row["text"], truncation=True, max_length=512), labels=row["label"])
        for row in pq.read_table(path).to_pylist()
    ]
    settings = TrainingArguments(
        str(folder),
        num_train_epochs=1,
        per_device_train_batch_size=32,
        learning_rate=3e-4,
        train_sampling_strategy=sampling,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
    )
    model = AutoModelForSequenceClassification.from_pretrained(BERT_TINY)
    trained = Trainer(model, settings, train_dataset=rows, processing_class=tokenizer).train()
    return sum(len(row["input_ids"]) for row in rows) / trained.metrics["train_runtime"]


def main() -> None:
    data = arguments(__doc__).parse_args().data
    results: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        for corpus, rows in ROWS.items():
            path = row_slice(data / corpus / "train.parquet", 0, rows, work)
            options = [*SMALL_TRAINING, "--epochs", 1, "--validation-share", 0, "--workers", 1]
            ours = lengthwise("train", path, "-o", work / corpus, *options)["tokens_per_second"]
            theirs = {
                sampling: trainer_rate(path, sampling, work) for sampling in ("random", "group_by_length")
            }
            results[corpus] = {"rows": rows, "lengthwise": ours, "trainer": theirs}
            results[corpus]["times_trainer"] = {sampling: ours / rate for sampling, rate in theirs.items()}
    save("training_speed", {"model": BERT_TINY, "tokens_per_second": results})


if __name__ == "__main__":
    main()
