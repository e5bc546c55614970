"""The attention paper on IMDB: every method against the keep rate, and then each layer's attention."""

import argparse
import json

import lengthwise
from lengthwise import pipelines

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", help="a folder on a disk that every node shares")
parser.add_argument("--data", default="hf:stanfordnlp/imdb", help="any input with a train and a test split")
parser.add_argument("--model", default="google-bert/bert-base-uncased")
parser.add_argument("--keep", type=float, nargs="+", default=[0.06, 0.1, 0.2, 0.3, 0.4, 0.5])
parser.add_argument("--methods", nargs="+", default=["attention", "similarity", "guided"])
parser.add_argument("--epochs", type=int, help="the paper's, unless given")
given = parser.parse_args()

lengthwise.connect()
train, test = (pipelines.read(given.data, split=split) for split in ("train", "test"))
shared = {"test": test, "paper": True, "preset": "imdb", "epochs": given.epochs}
shared |= {"model": given.model, "scorer_model": given.model}
rates = pipelines.compare_shortening(
    train, f"{given.output}/shortening", methods=given.methods, controls=["random"], keep=given.keep, **shared
)
layers = pipelines.compare_layers(train, f"{given.output}/layers", keep=[0.5], **shared)
print(json.dumps({"shortening": rates, "layers": layers}))
