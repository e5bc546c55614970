"""Where a sentence encoder's weights are, and which of its two forms runs: int8 on a CPU, or torch."""

import json
import shutil
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock

from lengthwise.actors import Forward
from lengthwise.classification.stages.embeddings.inputs import EmbeddingInputs
from lengthwise.core.hashing import stable_hash
from lengthwise.core.locations import is_uri, remove_folder
from lengthwise.core.scratch import scratch_folder
from lengthwise.networks import onnx_inference
from lengthwise.networks.devices import means_cpu
from lengthwise.networks.model_files import find_file, folder_stamp, weight_files
from lengthwise.networks.model_folder import ModelFolder
from lengthwise.networks.onnx_inference import GRAPH_FILE, ExportedNetwork
from lengthwise.networks.remembering import RememberedOutputs
from lengthwise.networks.tokenizer_files import read_tokenizer, write_tokenizer

if TYPE_CHECKING:
    from lengthwise.classification.stages.embeddings.encoder import SentenceEncoder

FOLDER = "embeddings"  # within a classifier's

_WEIGHTS, _PREFIX_FILE = "weights", "prefix.json"  # within the cache of a converted encoder
_MIN_COSINE = 0.98  # between the two forms' embeddings. MiniLM has 0.997.
_PROBES = (
    "Where is my new card? It was sent 3 weeks ago.",
    "Dull.",
    "The trial enrolled 412 patients, and found no difference in survival between the two groups.",
)


@dataclass(frozen=True)
class EncoderFiles:
    """An encoder before it is loaded. Only this is sent to the process that runs it."""

    pretrained: str
    inputs: EmbeddingInputs
    folder: ModelFolder | None = None  # the classifier's, once it is saved
    graph: bytes | None = field(default=None, repr=False)  # in int8, until then
    cached_weights: Path | None = None  # the files to save, so that saving needs no torch
    memory: RememberedOutputs | None = None  # for a job that embeds the same rows many times

    @property
    def is_exported(self) -> bool:
        return self.folder is not None and bool(self.folder.record.get("exported"))

    @property
    def has_graph(self) -> bool:
        return (
            self.graph is not None if self.folder is None else f"{FOLDER}/{GRAPH_FILE}" in self.folder.files
        )

    def forward(self, half: bool | None, device: str | None) -> Forward:
        if self.memory is not None:
            return self.memory.around(partial(replace(self, memory=None).forward, half, device))
        if self.is_exported or (self.has_graph and not half and means_cpu(device)):
            return ExportedNetwork(self.graph or self._saved / GRAPH_FILE, self.inputs.tokenizer.limit).logits
        from lengthwise.networks.onnx_switching import fastest_forward  # it loads torch

        return fastest_forward(self.in_torch(half, device).traceable)

    def in_torch(self, half: bool | None = False, device: str | None = "cpu") -> "SentenceEncoder":
        from lengthwise.classification.stages.embeddings.encoder import SentenceEncoder  # it loads torch

        source = self.pretrained if self.folder is None else str(self._saved)
        return SentenceEncoder(source, self.inputs, half, device)

    def save(self, folder: Path) -> None:
        """Write both forms."""
        if self.cached_weights and self.cached_weights.is_dir():
            shutil.copytree(self.cached_weights, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
        else:
            self.in_torch().save(folder)
        if self.has_graph:
            self.export(folder)

    def export(self, folder: Path) -> None:
        """Write the int8 form alone."""
        if self.has_graph:
            (folder / GRAPH_FILE).write_bytes(self.graph or (self._saved / GRAPH_FILE).read_bytes())
            return
        from lengthwise.networks.onnx_export import write_graph  # it loads torch

        write_graph(self.in_torch().traceable, folder / GRAPH_FILE)

    @property
    def _saved(self) -> Path:
        assert self.folder is not None
        return self.folder.path(FOLDER)


def pretrained_encoder(name: str) -> EncoderFiles:
    """Convert a pretrained encoder to int8.

    That takes torch and several seconds, so the result for a Hub model is kept in the Hugging Face cache.
    """
    from huggingface_hub import cached_assets_path

    if is_uri(name) or Path(name).is_dir():
        return _converted_folder(name, folder_stamp(name))
    sources = [
        *Path(onnx_inference.__file__).parent.glob("onnx_*.py"),
        *Path(__file__).parent.glob("encoder*.py"),
    ]
    key = stable_hash(
        find_file(name, "config.json") or weight_files(name),  # a path names the model's commit
        *map(version, ("transformers", "sentence-transformers")),
        *(path.read_bytes() for path in sorted(sources)),
    )
    with suppress(OSError):  # the cache may be read-only
        cache = cached_assets_path("lengthwise", "encoders") / f"{key:016x}"
        with FileLock(cache.with_suffix(".lock")):
            if not cache.is_dir():
                _write_cache(name, cache)
        prefix = json.loads((cache / _PREFIX_FILE).read_bytes())
        graph = (cache / GRAPH_FILE).read_bytes() if (cache / GRAPH_FILE).is_file() else None
        inputs = EmbeddingInputs(read_tokenizer(str(cache)), prefix)
        return EncoderFiles(name, inputs, graph=graph, cached_weights=cache / _WEIGHTS)
    return _converted(name)[0]


@lru_cache(maxsize=2)
def _converted_folder(name: str, stamp: str) -> EncoderFiles:
    return _converted(name)[0]


def _write_cache(name: str, cache: Path) -> None:
    files, encoder = _converted(name)
    remove_folder(draft := cache.with_suffix(".draft"))
    encoder.save(draft / _WEIGHTS)
    write_tokenizer(files.inputs.tokenizer, draft)
    (draft / _PREFIX_FILE).write_text(json.dumps(files.inputs.prefix), encoding="utf-8")
    if files.has_graph:
        files.export(draft)
    draft.rename(cache)


def _converted(name: str) -> tuple[EncoderFiles, "SentenceEncoder"]:
    """An encoder gets no graph if it can't be traced into one file, or if int8 changes it too much."""
    from lengthwise.classification.stages.embeddings.encoder import SentenceEncoder
    from lengthwise.networks.onnx_export import NotTraceable, write_graph

    encoder = SentenceEncoder(name, None, half=False, device="cpu")
    files = EncoderFiles(name, encoder.inputs)
    with scratch_folder() as folder, suppress(NotTraceable):
        write_graph(encoder.traceable, path := folder / GRAPH_FILE)
        probes = encoder.inputs.encode(_PROBES)
        exact, rounded = (
            encoder.embed(probes),
            ExportedNetwork(path, files.inputs.tokenizer.limit).logits(probes),
        )
        cosines = (exact * rounded).sum(axis=1) / np.prod(np.linalg.norm([exact, rounded], axis=2), axis=0)
        if list(folder.iterdir()) == [path] and cosines.mean() >= _MIN_COSINE:
            files = replace(files, graph=path.read_bytes())
    return files, encoder
