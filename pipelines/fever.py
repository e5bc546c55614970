"""The attention paper on FEVER: whole and halved pairs of claim and evidence, tested on whole ones."""

import argparse
import json

import lengthwise
from lengthwise import pipelines

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="claim, evidence and label, with a train and a test split")
parser.add_argument("output", help="a folder or URI for the models")
parser.add_argument("--model", default="google-bert/bert-base-uncased")
parser.add_argument("--epochs", type=int, help="the paper's, unless given")
given = parser.parse_args()

lengthwise.connect()
columns = {"text_column": "claim", "pair_column": "evidence"}
train, test = (
    pipelines.read(given.data, split=split).filter(lambda row: row["label"] in ("SUPPORTS", "REFUTES"))
    for split in ("train", "test")
)
halves = lengthwise.Shortener(keep=0.5, model=given.model, paper=True)
training = {"preset": "imdb", "model": given.model, "epochs": given.epochs}
accuracies = {}
for name, shortener in (("whole", None), ("half", halves)):
    folder = f"{given.output}/{name}"
    pipelines.train(train, folder, shortener=shortener, **training, **columns)
    accuracies[name] = pipelines.evaluate(test, folder, whole_text=True, **columns)["accuracy"]
print(json.dumps(accuracies))
