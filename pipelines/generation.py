"""The attention paper's Table II: gpt2-medium on IMDB, from a tenth and a fifth of the tokens."""

import argparse
import json

import lengthwise
from lengthwise import pipelines

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", help="a folder or URI for the models")
parser.add_argument("--data", default="hf:stanfordnlp/imdb", help="any input with a train and a test split")
parser.add_argument("--generator", default="openai-community/gpt2-medium")
parser.add_argument("--model", default="google-bert/bert-base-uncased")
parser.add_argument("--keep", type=float, nargs="+", default=[0.1, 0.2])
parser.add_argument("--layer", type=int, help="for BERTScore")
parser.add_argument("--max-new-tokens", type=int)
parser.add_argument("--epochs", type=int, help="the paper's, unless given")
given = parser.parse_args()

lengthwise.connect()
rows = pipelines.read(given.data, split="train").union(pipelines.read(given.data, split="test"))
train, test = rows.train_test_split(0.2, shuffle=True, seed=0)  # the paper's 40,000 and 10,000
evaluator = f"{given.output}/classifier"
pipelines.train(train, evaluator, preset="imdb", model=given.model, epochs=given.epochs)
results = {}
for keep in given.keep:
    folder = f"{given.output}/generator-{keep}"
    shortener = lengthwise.Shortener(keep=keep, model=given.model, paper=True)
    pipelines.train_generator(
        train, folder, shortener=shortener, paper=True, model=given.generator, epochs=given.epochs
    )
    for style, no_label in (("with label", False), ("without label", True)):
        written = pipelines.generate(
            test, folder, paper=True, no_label=no_label, max_new_tokens=given.max_new_tokens
        )
        results[f"{keep} {style}"] = pipelines.evaluate_generated(
            written.materialize(), classifier=evaluator, train=train, model=given.model, layer=given.layer
        )
print(json.dumps(results))
