"""Made-up rows, and tiny networks that each know something of them which the linear model can't learn."""

import random
import shutil
import string
from datetime import date

import pyarrow as pa
from support import FILLER, TOPICS

from lengthwise import Shortener

# Of each kind of task, the share of the rows that have each class.
TASKS = {"two classes": (0.5, 0.5), "a rare class": (0.6, 0.28, 0.12), "several labels": (0.5, 0.3, 0.12)}
# As values, as text and by their number of rows, they sort in different orders.
LABELS = {
    "string": ("sport", "Weather", "cooking, baking"),
    "integer": (10, 2, -1),
    "float": (2.5, 10.0, 0.25),
    "truth value": (True, False),
    "date": (date(2024, 3, 1), date(2023, 12, 31), date(2024, 1, 9)),
}
WIDTH, MAX_TOKENS = 16, 32


def _words(kind):
    draw = random.Random(kind)
    return ["".join(draw.choices(string.ascii_lowercase, k=7)) for _ in range(300)]


# For each network, a list of words for each class. They are too rare to be learnt from the rows.
RARE_WORDS = {
    network: [_words(f"{network} {number}") for number in range(3)] for network in ("encoder", "sentences")
}


def save_networks(folder):
    """Save two encoders, two sentence models and a shortener."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    for seed, prefix in enumerate(("", "other-")):
        _save_bert(folder / f"{prefix}encoder", RARE_WORDS["encoder"], seed)
        _save_bert(folder / "base", RARE_WORDS["sentences"], seed)
        parts = [modules.Transformer(str(folder / "base")), modules.Pooling(WIDTH), modules.Normalize()]
        model = SentenceTransformer(modules=parts, device="cpu")
        model.save(str(folder / f"{prefix}sentences"), create_model_card=False)
        shutil.rmtree(folder / "base")
    Shortener("attention", 0.8, model=folder / "encoder").save(folder / "shortener")


def _save_bert(folder, words_by_class, seed):
    """Each class's words point one way, and attention passes that on, as if it had been pretrained."""
    import torch
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ",", *FILLER]
    words += [word for group in (*TOPICS.values(), *words_by_class) for word in group]
    numbers = {word: number for number, word in enumerate(words)}
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=WIDTH,
        intermediate_size=8,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=MAX_TOKENS,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
        initializer_range=0.1,
    )
    torch.manual_seed(seed)
    model = transformers.BertModel(config)
    with torch.no_grad():
        vectors = model.embeddings.word_embeddings.weight
        vectors[:, :3] = 0
        vectors[:, -1] = 1
        for number, group in enumerate(words_by_class):
            vectors[[numbers[word] for word in group], number] = 3
        model.embeddings.position_embeddings.weight *= 0.1
        for layer in model.encoder.layer:
            layer.attention.self.value.weight.copy_(torch.eye(WIDTH))
            layer.attention.output.dense.weight.copy_(2 * torch.eye(WIDTH))
            # Every token attends mostly to the classes' words, and the pooler reads what they point to.
            layer.attention.self.query.bias.fill_(1)
            layer.attention.self.key.weight[:, :3] = 0.4
        model.pooler.dense.weight.copy_(torch.eye(WIDTH))
    model.save_pretrained(folder)
    transformers.BertTokenizer(vocab=numbers).save_pretrained(folder)


def labelled_rows(count, seed, task, label_type):
    """A class shows in up to three words: a common one, and a rare one that each network knows.

    Some rows show none, one in ten is longer than the networks read, and one has no text.
    """
    draw, shares, values = random.Random(seed), TASKS[task], LABELS[label_type]
    rows = []
    for number in range(count):
        if task == "several labels":
            classes = [each for each, share in enumerate(shares) if draw.random() < share]
            label = [values[each] for each in classes]
        else:
            classes = draw.choices(range(len(shares)), shares)
            label = values[classes[0]]
        words = draw.choices(FILLER, k=MAX_TOKENS + 8 if number % 10 == 9 else draw.randint(6, 10))
        for each in classes:
            kinds = [list(TOPICS.values())[each], *(known[each] for known in RARE_WORDS.values())]
            words += [draw.choice(kind) for kind in kinds if draw.random() < 0.6]
        draw.shuffle(words)
        clauses = [" ".join(words[start : start + 4]) for start in range(0, len(words), 4)]
        rows.append(
            {
                "text": " " if number == 5 else ", ".join(clauses),
                "label": label,
                "reply": "" if number == 5 else " ".join(draw.choices(FILLER, k=2)),
                "author": f"author {number - (number % 8 == 1)}",  # a few wrote two rows
                "importance": draw.choice([0.5, 1.0, 3.0]),
            }
        )
    return pa.Table.from_pylist(rows)


def random_rows(count, seed=0, lengths=((10, 14), (10, 14))):
    """Rows of two classes that their words say nothing of. The words are rare, so a row is easily memorised.

    `lengths` are each class's fewest and most words.
    """
    draw, words = random.Random(seed), [word for group in RARE_WORDS["encoder"] for word in group]
    labels = draw.sample([0, 1] * (count // 2), count)
    rows = []
    for label in labels:
        chosen = draw.sample(words, draw.randint(*lengths[label]))
        clauses = [" ".join(chosen[start : start + 3]) for start in range(0, len(chosen), 3)]
        rows.append({"text": ", ".join(clauses), "label": label})
    return rows
