"""Shorten 2,000 IMDB reviews (Maas et al. 2011) on Ray. Then train, evaluate and explain a linear model."""

import csv
import json
import subprocess
import sys
import textwrap
from pathlib import Path

import write_data

SHOWN, LONGEST_SHOWN = 3, 400  # reviews, and their characters


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def run(command: str) -> None:
    print(f"\n$ {command}", flush=True)
    if status := subprocess.run([sys.executable, "-m", *command.split()]).returncode:
        sys.exit(status)


def show(title: str, text: str) -> None:
    print(f"{title}:")
    print(textwrap.fill(text, 100, initial_indent="  ", subsequent_indent="  "))


def main() -> None:
    write_data.main()
    # So few rows would stay in one process without --engine ray.
    run("lengthwise shorten demo/reviews.csv -o demo/short.csv --keep 0.3 --engine ray --overwrite")
    shortened = read_rows(Path("demo/short.csv"))
    for row in [row for row in shortened if len(row["text"]) < LONGEST_SHOWN][:SHOWN]:
        print()
        show(f"Before ({row['tokens_in']} tokens)", row["text"])
        show(f"After ({row['tokens_out']} tokens)", row["short_text"])

    run("lengthwise train demo/reviews.csv -o demo/imdb --linear --overwrite")
    run("lengthwise evaluate demo/imdb demo/reviews-test.csv")
    run("lengthwise predict demo/imdb demo/reviews-test.csv -o demo/explained.jsonl --explain --overwrite")
    explained = map(json.loads, Path("demo/explained.jsonl").read_bytes().splitlines())
    for row in [row for row in explained if len(row["text"]) < LONGEST_SHOWN][:SHOWN]:
        print()
        show(f"Labelled {row['label']}, and predicted {row['prediction']} at {row['score']:.0%}", row["text"])
        show("Because of", " | ".join(clause["text"] for clause in row["evidence"]))


if __name__ == "__main__":
    main()
