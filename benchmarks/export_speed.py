"""An exported classifier against its source in float32, on one core: speed, equal answers and accuracy."""

import tempfile
import time

from common import arguments, pin_to_one_core, save

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ROWS, TURN_ROWS = 1000, 200


def main() -> None:
    data = arguments(__doc__).parse_args().data
    pin_to_one_core()
    import numpy as np
    import pyarrow.parquet as pq

    from lengthwise import Classifier, export

    rows = pq.read_table(data / "amazon/test.parquet")[:ROWS].to_pydict()
    texts, labels = rows["text"], np.array(rows["label"])
    with tempfile.TemporaryDirectory() as folder:
        size = export(MODEL, f"{folder}/model", quiet=True)["bytes"]
        models = {"float32": Classifier.load(MODEL), "exported": Classifier.load(f"{folder}/model")}
        seconds, answers = dict.fromkeys(models, 0.0), {name: [] for name in models}
        for model in models.values():
            model.predict(texts[:4])
        for start in range(0, ROWS, TURN_ROWS):
            for name, model in models.items():
                started = time.process_time()
                answers[name] += model.predict_proba(texts[start : start + TURN_ROWS]).argmax(axis=1).tolist()
                seconds[name] += time.process_time() - started
    found = {
        name: {"rows_a_second": ROWS / seconds[name], "accuracy": (labels == answers[name]).mean()}
        for name in models
    }
    facts = {"model": MODEL, "rows": ROWS, "majority": np.bincount(labels).max() / ROWS, "bytes": size}
    compared = {
        "times_as_fast": seconds["float32"] / seconds["exported"],
        "equal_answers": np.equal(*answers.values()).mean(),
    }
    save("export_speed", facts | found | compared)


if __name__ == "__main__":
    main()
