"""Copying the part of a model that a scorer reads, so that a trained model's folder is self-contained."""

import re
from pathlib import Path

from lengthwise.networks.model_files import (
    from_pretrained,
    on_disk,
    opening,
    quietly,
    read_config,
    read_tensors,
)
from lengthwise.shortening.scoring.tables import has_tables, is_in_tables
from lengthwise.shortening.settings import ShortenSettings

_LAYER_NUMBER = re.compile(r"\.(\d+)\.")
_HEADS = ("cls.", "lm_head.", "classifier.", "vocab_")


def bundle_scorer(settings: ShortenSettings, folder: Path) -> None:
    if settings.method == "similarity":
        from sentence_transformers import SentenceTransformer

        with quietly(), opening(settings.model):
            encoder = SentenceTransformer(on_disk(settings.model), device="cpu", trust_remote_code=False)
            encoder.save(str(folder), create_model_card=False)
        return
    from_pretrained("AutoTokenizer", settings.model).save_pretrained(folder)
    if not Path(settings.model).is_dir() or Path(settings.model, "config.json").exists():
        from_pretrained("AutoConfig", settings.model).save_pretrained(folder)
    if settings.uses_attention:
        from safetensors.torch import save

        def is_below_top(name: str) -> bool:
            number = _LAYER_NUMBER.search(name)
            return not name.startswith(_HEADS) and (number is None or int(number[1]) < settings.layer)

        by_tables = settings.layer == 1 and has_tables(read_config(settings.model))
        tensors = read_tensors(settings.model, is_in_tables if by_tables else is_below_top)
        copies = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}  # some share memory
        (folder / "model.safetensors").write_bytes(save(copies, {"format": "pt"}))
