"""The attention paper's Table I: SciBERT on whole and on halved arXiv abstracts, tested on whole ones."""

import argparse
import json

import lengthwise
from lengthwise import pipelines

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="abstracts and their fields, with a train and a test split")
parser.add_argument("output", help="a folder or URI for the models")
parser.add_argument("--model", default="allenai/scibert_scivocab_uncased")
parser.add_argument("--epochs", type=int, help="the paper's, unless given")
given = parser.parse_args()

lengthwise.connect()
train, test = (pipelines.read(given.data, split=split) for split in ("train", "test"))
halves = lengthwise.Shortener(keep=0.5, model=given.model, paper=True)
training = {"preset": "arxiv", "model": given.model, "epochs": given.epochs}
accuracies = {}
for name, shortener in (("whole", None), ("half", halves)):
    folder = f"{given.output}/{name}"
    pipelines.train(train, folder, shortener=shortener, **training)
    accuracies[name] = pipelines.evaluate(test, folder, whole_text=True)["accuracy"]
print(json.dumps(accuracies))
