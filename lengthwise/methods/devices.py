"""Choosing the device and the precision."""

import torch

from lengthwise.core.errors import UsageError, first_line


def pick_device(name: str | None) -> torch.device:
    """The named device, or else a GPU if torch sees one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"Device {name!r} can't be used: {first_line(error)}. Try 'cpu'.") from error


def half_dtype(device: torch.device) -> torch.dtype:
    """float16 is the more exact of the two, but CPUs have fast instructions for bfloat16 only."""
    return torch.bfloat16 if device.type == "cpu" else torch.float16


def inference_dtype(device: torch.device, half: bool) -> torch.dtype:
    return half_dtype(device) if half else torch.float32
