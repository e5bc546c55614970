"""The length paper on Amazon or Yelp polarity: inject bias at each overlap, and compare the remedies."""

import argparse
import json

import lengthwise
from lengthwise import pipelines

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpus", choices=["amazon", "yelp"])
parser.add_argument("output", help="a folder on a disk that every node shares")
parser.add_argument("--data", help="any input with a train and a test split; the Hub's copy unless given")
parser.add_argument("--model", default="FacebookAI/roberta-base")
parser.add_argument("--overlap", type=float, nargs="+", default=[0.8, 0.5, 0.25, 0])
parser.add_argument("--methods", nargs="+", default=["overlap", "mlm", "windows"])
parser.add_argument("--epochs", type=int, help="the paper's, unless given")
given = parser.parse_args()

lengthwise.connect()
data = given.data or f"hf:fancyzhx/{given.corpus}_polarity"
train, test = (pipelines.read(data, split=split) for split in ("train", "test"))
results = {"audit": pipelines.audit(train, model=given.model)}
for overlap in given.overlap:
    results[f"overlap {overlap}"] = pipelines.compare_remedies(
        pipelines.skew(train, overlap=overlap, model=given.model),
        f"{given.output}/overlap-{overlap}",
        test=test,
        methods=given.methods,
        preset=given.corpus,
        model=given.model,
        epochs=given.epochs,
    )
print(json.dumps(results))
