"""BERTScore against the paper's formula, the word measures on worked examples, and the blind rating."""

import json
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import torch
import transformers
from support import BERT_TINY, cli_json, refusal

from lengthwise.generation import text_metrics
from lengthwise.generation.bertscore import BertScoreModel, BertScorer
from lengthwise.generation.ratings import write_rating_sheet

PAIRS = [("The battery lasts all day.", "Battery life is long, and it charges fast."), ("Awful.", "Bad book")]


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_bertscore_is_the_papers_formula(tiny_model, family):
    name = BERT_TINY if family == "bert" else tiny_model(family)
    model, tokenizer = (
        auto.from_pretrained(name) for auto in (transformers.AutoModel, transformers.AutoTokenizer)
    )

    def embedded(text):
        states = model(**tokenizer(" " + text, return_tensors="pt"), output_hidden_states=True).hidden_states
        return torch.nn.functional.normalize(states[2][0]).detach()

    scorer = BertScorer(BertScoreModel.prepare(name, 2), torch.device("cpu"))
    found = scorer.score(*zip(*PAIRS, ("  ", "words"), ("words", ""), strict=True))
    for (candidate, reference), scores in zip(PAIRS, found, strict=False):
        # As in bert-score, the two special tokens can be matched, but are not averaged over.
        cosines = embedded(candidate) @ embedded(reference).T
        precision, recall = (cosines.amax(side)[1:-1].mean().item() for side in (1, 0))
        assert scores == pytest.approx(
            [precision, recall, 2 * precision * recall / (precision + recall)], abs=1e-5
        )
    assert not found[2:].any() and scorer.score([""], ["words"]).tolist() == [[0, 0, 0]]
    assert scorer.truncated(["a " * 510, "a " * 511]).tolist() == [False, True]


def test_a_models_full_name_finds_its_layer():
    assert BertScoreModel.prepare(None, None).layer == 9


def test_keywords_count_as_whole_words_in_any_case():
    assert text_metrics.keywords_used(
        ["Cat", "cat", "don't", "dog", "!"], text_metrics.words_of("CAT, dogs don't")
    ) == (2, 3)


def test_only_runs_of_eight_words_are_copies():
    source = text_metrics.words_of("one two three four five six seven eight nine ten")
    known = np.sort(text_metrics.runs(source, text_metrics.COPY_WORDS))
    assert text_metrics.copied_words(["x", *source[:9], "y", *source[:7]], known) == 9
    assert text_metrics.copied_words(source[::-1], known) == text_metrics.copied_words([], known) == 0


def test_a_sheet_is_blind_and_its_scores_come_back_by_source():
    texts = {"original": [f"=1+{n}" for n in range(10)], "generated": [f"@made {n}" for n in range(10)]}
    write_rating_sheet(Path("sheet.xlsx"), texts, seed=0)
    book = openpyxl.load_workbook("sheet.xlsx")
    rows = list(book["Ratings"].iter_rows(min_row=2))
    assert {row[1].data_type for row in rows} == {"s"}
    assert len({row[1].value[0] for row in rows[:10]}) == 2
    assert not any(source in str(cell.value) for row in rows for cell in row for source in texts)
    assert json.loads(Path("sheet.key.json").read_text())["format_version"] == 1
    assert "no scores yet" in refusal("evaluate-generated", "--ratings", "sheet.xlsx")

    for name, fluency in (("first.xlsx", 5), ("second.xlsx", 4), ("wrong.xlsx", 6)):
        for row in rows:
            row[2].value, row[3].value = (fluency, 0) if row[1].value[0] == "=" else (2, None)
        book.save(name)
    sheets = ["--ratings", "first.xlsx", "--ratings", "second.xlsx", "--rating-key", "sheet.key.json"]
    assert cli_json("evaluate-generated", *sheets)["ratings"] == {
        "original": {"fluency": 4.5, "cohesion": 0, "fluency_ratings": 20, "cohesion_ratings": 20},
        "generated": {"fluency": 2, "cohesion": None, "fluency_ratings": 20, "cohesion_ratings": 0},
    }
    assert "from 0 to 5" in refusal("evaluate-generated", *sheets, "--ratings", "wrong.xlsx")
