"""Opening a model on the Hub or in a folder, without ever running its code."""

import json
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock

from lengthwise.core.errors import LengthwiseError, UsageError, first_line
from lengthwise.core.hashing import stable_hash
from lengthwise.core.locations import children, copy_file, is_uri, location, stamp

if TYPE_CHECKING:
    import torch

_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_HUB_FAILURES = {408, 429, *range(500, 600)}  # statuses that say nothing of the model
# Left alone, transformers fetches and runs compiled kernels, and asks the Hub to convert a .bin checkpoint.
_GUARDS = {"USE_HUB_KERNELS": "NO", "DISABLE_SAFETENSORS_CONVERSION": "1"}


@contextmanager
def opening(model: str) -> Iterator[None]:
    """Take nothing but the model's files from the Hub, and turn the many failures into one message."""
    before = {name: os.environ.get(name) for name in _GUARDS}
    os.environ.update(_GUARDS)
    try:
        yield
    except (LengthwiseError, MemoryError, ModuleNotFoundError):
        raise
    except Exception as error:
        raise UsageError(_why_not_loaded(model, error)) from error
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _why_not_loaded(model: str, error: BaseException) -> str:
    from huggingface_hub.errors import GatedRepoError, HfHubHTTPError

    cause: BaseException | None = error
    while cause is not None:  # transformers wraps the Hub's error in another
        if isinstance(cause, GatedRepoError):
            return (
                f"Model {model!r} is gated. Ask for access at https://huggingface.co/{model}, and set "
                "HF_TOKEN to a token of that account, on every machine that loads it."
            )
        if isinstance(cause, HfHubHTTPError) and (status := cause.response.status_code) in _HUB_FAILURES:
            return (
                f"Model {model!r} can't be fetched now: the Hugging Face Hub answered with status {status}. "
                "Try again later. If the model is in the cache already, set HF_HUB_OFFLINE=1."
            )
        cause = cause.__cause__
    return (
        f"Model {model!r} can't be loaded: {first_line(error)}\nGive a Hugging Face model's name or folder. "
        "A private one needs HF_TOKEN, and offline it must be in the cache already."
    )


@contextmanager
def quietly() -> Iterator[None]:
    """Hide transformers' bars and its report of unused weights, which are expected here."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def on_disk(model: str) -> str:
    """Return a name that transformers can load.

    A folder at a URI is first copied, once per node, to the Hugging Face cache.
    """
    if not is_uri(model):
        return model
    from huggingface_hub import cached_assets_path

    with opening(model):
        if not (files := _files_in(location(model))):
            raise FileNotFoundError("there is no such folder.")
        folder = cached_assets_path("lengthwise") / _stamped(model, files.values())
        with FileLock(folder.with_suffix(".lock")):
            if not folder.is_dir():
                draft = folder.with_suffix(".draft")
                for name, file in files.items():
                    (draft / name).parent.mkdir(parents=True, exist_ok=True)
                    copy_file(file, draft / name)
                draft.rename(folder)
    return str(folder)


def _files_in(folder: Path, within: str = "") -> dict[str, Path]:
    """List a folder's files recursively, since a sentence model keeps its pooling in a subfolder.

    Hidden folders such as `..` are skipped.
    """
    found: dict[str, Path] = {}
    for path in children(folder):
        if path.is_file():
            found[within + path.name] = path
        elif not path.name.startswith("."):
            found |= _files_in(path, f"{within}{path.name}/")
    return found


def folder_stamp(model: str) -> str:
    """Return a hash that changes when any file in a model's folder does."""
    return _stamped(model, _files_in(location(model)).values())


def _stamped(model: str, files: Iterable[Path]) -> str:
    return f"{stable_hash(model, *map(stamp, files)):016x}"


def from_pretrained(auto_class: str, model: str, **options: Any) -> Any:
    import transformers

    with quietly(), opening(model):
        return getattr(transformers, auto_class).from_pretrained(
            on_disk(model), trust_remote_code=False, **options
        )


def find_file(model: str, name: str) -> Path | None:
    """Find a file of the model, and download it if need be. Give None if the model has no such file."""
    if Path(model := on_disk(model)).is_dir():
        return path if (path := Path(model, name)).is_file() else None
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, LocalEntryNotFoundError

    with opening(model):
        try:
            return Path(hf_hub_download(model, name))
        except LocalEntryNotFoundError as error:
            status = (
                error.__cause__.response.status_code if isinstance(error.__cause__, HfHubHTTPError) else None
            )
            # A mirror's 404 lacks the header by which the client tells a missing file.
            is_absent = status == 404 or try_to_load_from_cache(model, name) is not None
            # Offline, a model that is in the cache consists of the files that it has there.
            if is_absent or (status is None and cached_file(model, "config.json")):
                return None
            raise
        except EntryNotFoundError:
            return None


def cached_file(model: str, name: str) -> Path | None:
    """Find a Hub model's file in the cache, without asking the Hub whether there is a newer one."""
    if is_uri(model) or Path(model).is_dir():
        return None
    from huggingface_hub import try_to_load_from_cache

    with opening(model):
        found = try_to_load_from_cache(model, name)
    return Path(found) if isinstance(found, str) else None


def read_config(model: str) -> dict[str, Any]:
    path = find_file(model, "config.json")
    with opening(model):
        if path is None:
            raise FileNotFoundError("no config.json was found for it.")
        return json.loads(path.read_text(encoding="utf-8"))


def transformer_subfolder(model: str) -> str:
    """Return the subfolder, such as 0_Transformer, in which an older sentence-transformers model keeps its
    transformer.
    """
    path = find_file(model, "modules.json")
    with opening(model):
        return json.loads(path.read_text(encoding="utf-8"))[0]["path"] if path else ""


def weight_files(model: str, within: str = "") -> list[Path]:
    with opening(model):
        for name in _WEIGHT_FILES:
            if path := find_file(model, within + name):
                return [path]
            if index := find_file(model, f"{within}{name}.index.json"):
                shards = sorted(set(json.loads(index.read_text(encoding="utf-8"))["weight_map"].values()))
                return [path for shard in shards if (path := find_file(model, within + shard))]
        if not within and (subfolder := transformer_subfolder(model)):
            return weight_files(model, f"{subfolder}/")
        raise FileNotFoundError(f"it has neither {' nor '.join(_WEIGHT_FILES)}.")


def weights_fingerprint(model: str) -> str:
    """Return a hash that changes when the model's weights do.

    The Hub's cache names each file by its content.
    """
    if is_uri(model):
        on_disk(model)
        return _stamped(model, (file for file in children(location(model)) if file.is_file()))
    local = Path(model).is_dir()
    files = [(path.resolve().name, path.stat().st_mtime_ns if local else 0) for path in weight_files(model)]
    return f"{stable_hash(files):016x}"


def read_tensors(model: str, wanted: Callable[[str], bool]) -> "dict[str, torch.Tensor]":
    """Read only the wanted tensors: the rest of the checkpoint never enters memory."""
    import torch
    from safetensors import safe_open

    tensors: dict[str, torch.Tensor] = {}
    with opening(model):
        for path in weight_files(model):
            if path.suffix == ".safetensors":
                with safe_open(path, framework="pt") as file:
                    names = filter(wanted, file.keys())
                    tensors |= {name: file.get_tensor(name) for name in names}
            else:
                stored = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
                tensors |= {name: tensor for name, tensor in stored.items() if wanted(name)}
    return tensors


def read_arrays(model: str, wanted: Callable[[str], bool]) -> dict[str, np.ndarray]:
    """Read the wanted tensors as NumPy arrays.

    torch is imported only for a pickled checkpoint or a dtype that NumPy lacks.
    """
    from safetensors import safe_open

    arrays: dict[str, np.ndarray] = {}
    with opening(model):
        for path in weight_files(model):
            if path.suffix != ".safetensors":
                break
            with safe_open(path, framework="numpy") as file:
                names = list(filter(wanted, file.keys()))
                if any(file.get_slice(name).get_dtype() not in ("F32", "F16") for name in names):
                    break
                arrays |= {name: file.get_tensor(name) for name in names}
        else:
            return arrays
    tensors = read_tensors(model, wanted)
    return {name: tensor.detach().float().numpy().copy() for name, tensor in tensors.items()}
