"""Should a word score as the mean or the maximum of its pieces? Decided on rows of IMDB's training file."""

from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import torch
from common import BERT_TINY, arguments, save

from lengthwise import Shortener
from lengthwise.core.training_settings import TrainSettings
from lengthwise.methods.classifying.encoder import Encoder
from lengthwise.methods.classifying.network import Network
from lengthwise.methods.cutting.whole_words import POOLING
from lengthwise.methods.learning.examples import Examples
from lengthwise.methods.learning.loop import Training
from lengthwise.methods.tokenizer import Tokenizer

TRAINING_ROWS, VALIDATION_ROWS, KEEP, SEEDS = 4000, 3000, 0.1, (0, 1)


def validation_accuracy(examples: Examples, encoder: Encoder, seed: int) -> float:
    settings = TrainSettings.of(model=BERT_TINY, learning_rate=3e-4, seed=seed)
    network = Network.untrained(
        BERT_TINY, ["0", "1"], seed, encoder.tokenizer, torch.device("cpu"), half=True
    )
    training, validation = map(examples.take, np.split(np.arange(len(examples)), [TRAINING_ROWS]))
    for _ in Training(network, settings, len(training)).run(lambda: [training]):
        pass
    return float(np.mean(network.logits(validation.sequences).argmax(axis=1) == validation.classes))


def main() -> None:
    table = pq.read_table(arguments(__doc__).parse_args().data / "imdb/train.parquet")
    table = table.slice(len(table) - TRAINING_ROWS - VALIDATION_ROWS)
    texts, labels = table["text"].to_pylist(), table["label"].to_numpy()
    shortener = Shortener("guided", KEEP).fit(texts[:TRAINING_ROWS], labels[:TRAINING_ROWS])
    guided = shortener._recipe
    recipes = {
        "attention": replace(guided, settings=guided.settings.changed(method="attention"), guide=None),
        "guided": guided,
    }
    tokens = guided.tokenizer.tokenize(texts)
    scores, encoder = shortener._score(tokens), Encoder(Tokenizer.load(BERT_TINY), 512)
    accuracies = {}
    for method, recipe in recipes.items():
        for POOLING[method] in ("mean", "max"):
            examples = Examples(encoder.shortened(recipe.cut(tokens, scores), recipe, sides=1), labels)
            accuracies[f"{method} {POOLING[method]}"] = [
                validation_accuracy(examples, encoder, seed) for seed in SEEDS
            ]
            print(accuracies)
    rows = {"training": TRAINING_ROWS, "validation": VALIDATION_ROWS}
    save(
        "word_pooling",
        {"model": BERT_TINY, "keep": KEEP, "rows": rows, "validation_accuracy_by_seed": accuracies},
    )


if __name__ == "__main__":
    main()
