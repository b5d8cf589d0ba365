"""One resumable training loop for every network."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from exine.core.errors import ExineError, InputError

CHECKPOINT_EVERY_S = 60.0

Progress = Callable[[int, int, float], None]
"""A callback for the steps done, the steps in all and the recent loss."""


@dataclass(frozen=True)
class Solver:
    optimiser: torch.optim.Optimizer
    steps: int
    rate_at: Callable[[int], float]
    """The learning rate at a step."""


def adamw_cosine(network: nn.Module, steps: int, peak_rate: float) -> Solver:
    groups = [
        {
            "params": [p for p in network.parameters() if (p.ndim > 1) == decays],
            "weight_decay": 0.03 * decays,
        }
        for decays in (True, False)
    ]
    warm_steps = min(100, steps / 10)

    def rate_at(step: int) -> float:
        return (
            peak_rate * min(1, (step + 1) / warm_steps) * (1 + math.cos(math.pi * step / steps)) / 2
        )

    return Solver(torch.optim.AdamW(groups, fused=True), steps, rate_at)


def save_checkpoint(state: dict[str, Any], path: Path) -> None:
    """Replaces a checkpoint in one step, so that a kill leaves the former file whole."""
    torch.save(state, path.with_suffix(".part"))
    path.with_suffix(".part").replace(path)


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A checkpoint's `network` (the weights), `optimiser` and `step`."""
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:  # A damaged file fails in many ways.
        raise InputError(f"Cannot read the checkpoint {path}: {error}") from error


def train(
    network: nn.Module,
    batch_loss: Callable[[np.random.Generator], Tensor],
    solver: Solver,
    checkpoint: Path,
    progress: Progress,
    seed: int = 0,
) -> None:
    """Trains a network, from its checkpoint if there is one.

    Each step draws from its own seed, so a resumed run sees what an unbroken one would.
    """
    done = 0
    if checkpoint.exists():
        saved = read_checkpoint(checkpoint)
        try:
            network.load_state_dict(saved["network"])
            solver.optimiser.load_state_dict(saved["optimiser"])
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"{checkpoint} is of another kind of network, perhaps from an earlier exine. "
                "Delete it, and repeat the command."
            ) from error
        done = saved["step"]
    capabilities = torch.cpu.get_capabilities()
    has_bfloat16 = bool(capabilities.get("avx512_bf16") or capabilities.get("bf16"))
    network.train()
    saved_at, recent_loss = time.monotonic(), 0.0
    for step in range(done, solver.steps):
        for group in solver.optimiser.param_groups:
            group["lr"] = solver.rate_at(step)
        torch.manual_seed(seed + step)
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
            loss = batch_loss(np.random.default_rng([seed, step]))
        if not math.isfinite(loss.item()):
            raise ExineError(f"Training diverged at step {step}. The last checkpoint is kept.")
        solver.optimiser.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(network.parameters(), 10.0, foreach=True)
        solver.optimiser.step()
        recent_loss += (loss.item() - recent_loss) / min(step - done + 1, 100)
        if step + 1 == solver.steps or time.monotonic() - saved_at > CHECKPOINT_EVERY_S:
            state = {"network": network.state_dict(), "optimiser": solver.optimiser.state_dict()}
            save_checkpoint({**state, "step": step + 1}, checkpoint)
            saved_at = time.monotonic()
        progress(step + 1, solver.steps, recent_loss)
    network.eval()
