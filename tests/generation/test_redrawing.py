"""A generator that has learnt little may write "1" and stop. Such a row is drawn again."""

import shutil

import pytest
import torch
import transformers

import lengthwise


def generator_preferring(logits, random_generator):
    """Save a generator that writes one of these tokens after its prompt's last colon, and then stops."""
    shutil.copytree(random_generator, "generator")
    tokenizer = transformers.AutoTokenizer.from_pretrained("generator")
    config = transformers.GPT2Config(
        n_embd=4, n_layer=1, n_head=1, n_positions=256, tie_word_embeddings=False
    )
    model = transformers.GPT2LMHeadModel(config)
    after_colon, after_text = torch.tensor([[1.0, 1, -1, -1], [1, -1, 1, -1]])
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.zero_()
        model.transformer.ln_f.weight += 1
        model.transformer.wte.weight[:] = after_text
        model.transformer.wte.weight[tokenizer.encode(":")] = after_colon
        model.lm_head.weight[config.eos_token_id] = 10 * after_text
        for token, logit in logits.items():
            model.lm_head.weight[tokenizer.encode(token)] = logit / 4 * after_colon
    model.save_pretrained("generator")
    return "generator"


def generated(generator, rows, **options):
    table = [{"keywords": f"word{number}", "label": "sport"} for number in rows]
    found = lengthwise.generate(table, model=generator, keywords_column="keywords", quiet=True, **options)
    return [row["generated_text"] for row in found]


@pytest.mark.parametrize("temperature", [0, 0.8])
def test_neither_a_number_nor_the_label_is_a_text(random_generator, temperature):
    generator = generator_preferring({" 1": 40, " 2": 40, " sport": 39, " Fine": 30}, random_generator)
    assert generated(generator, range(8), temperature=temperature) == ["Fine"] * 8


def test_a_row_is_drawn_again_alike_in_any_batch(random_generator):
    generator = generator_preferring({" 1": 31, " Fine": 30, " Good": 30}, random_generator)
    texts = generated(generator, range(20))
    assert set(texts) == {"Fine", "Good"}
    assert generated(generator, range(19, 9, -1)) == texts[:9:-1]
