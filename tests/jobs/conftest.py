import pytest
from support import QUICK_TRAINING, cli_json, topic_rows, write_jsonl


@pytest.fixture(scope="session")
def topic_model(tmp_path_factory):
    """It is trained on shortened rows that are sorted by label. Gives the command's result."""
    folder = tmp_path_factory.mktemp("topics")
    training = write_jsonl(folder / "train.jsonl", sorted(topic_rows(450), key=lambda row: row["label"]))
    test = write_jsonl(folder / "test.jsonl", topic_rows(101, seed=1))
    shortening = ["--shorten", "guided", "--keep", 0.25, "--scorer-model", QUICK_TRAINING[1]]
    return cli_json(
        "train",
        training,
        "--test",
        test,
        "-o",
        folder / "model",
        *QUICK_TRAINING,
        *shortening,
    )
