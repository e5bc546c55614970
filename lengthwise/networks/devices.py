"""Choosing the device and the precision. torch is imported late, since scoring on a CPU needs none."""

import ctypes
import re
import sys
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING

from lengthwise.core.errors import UsageError, first_line

if TYPE_CHECKING:
    import torch


def usable_gpus() -> int:
    """Count the CUDA devices, up to the first one that this build of torch has no kernels for."""
    if "torch" not in sys.modules and not _may_have_gpu():
        return 0
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return next((number for number in range(count) if not _has_kernels(number)), count)


@cache
def _may_have_gpu() -> bool:
    """Return whether there is a GPU driver and a build of torch for GPUs, without importing torch."""
    if all(found.version.endswith("+cpu") for found in distributions(name="torch")):
        return False
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return any(Path(device).exists() for device in ("/dev/kfd", "/dev/dxg"))  # AMD's, and that of WSL
    return True


def _has_kernels(number: int) -> bool:
    """Return whether torch has kernels for this GPU.

    Compiled code (sm_86) runs on later cards of its generation, and PTX (compute_90) on any later card.
    """
    import torch

    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))  # none for AMD's
    card = torch.cuda.get_device_capability(number)
    return not built or any(
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in built
    )


def pick_device(name: str | None) -> "torch.device":
    """Return the named device, or else a GPU if torch can use one."""
    import torch

    if name is None:
        device = torch.device("cuda" if usable_gpus() else "cpu")
    else:
        try:
            device = torch.empty(0, device=name).device
        except (RuntimeError, AssertionError) as error:
            raise UsageError(f"Device {name!r} can't be used: {first_line(error)}. Try 'cpu'.") from error
    if device.type == "cuda":
        # cuDNN's attention makes a plan for each new shape, and nearly every batch here has one.
        torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def means_cpu(name: str | None) -> bool:
    """Return whether `pick_device` would give the CPU."""
    return not usable_gpus() if name is None else name == "cpu" or pick_device(name).type == "cpu"


def half_dtype(device: "torch.device") -> "torch.dtype":
    """Return float16, which is more precise, except on CPUs, which are fast only in bfloat16."""
    import torch

    return torch.bfloat16 if device.type == "cpu" else torch.float16


def inference_dtype(device: "torch.device", half: bool | None) -> "torch.dtype":
    """Return the dtype for inference. A `half` of None means float16 on a GPU, and float32 elsewhere."""
    import torch

    if half is None:
        half = device.type == "cuda"
    return half_dtype(device) if half else torch.float32
