"""The optimisation loop of both networks: schedule, precision, progress and checkpoints."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import structlog
import torch
from peft.helpers import disable_input_dtype_casting
from torch import Tensor, nn
from tqdm import tqdm
from transformers import get_linear_schedule_with_warmup

Batch = TypeVar("Batch")

_CHECKPOINT_STEPS = 100
_WARM_UP_SHARE = 0.06

log = structlog.get_logger()


def fit(
    model: nn.Module,
    batches: Sequence[Batch],
    loss_of: Callable[[Batch], Tensor],
    *,
    learning_rate: float,
    checkpoint: Path,
) -> None:
    """Take one step a batch. If `checkpoint` exists, go on from where it was written."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    # Emulated bfloat16 is slower than float32.
    bfloat16 = device == "cuda" or torch.cpu._is_avx512_bf16_supported()
    model.to(device).train()
    for module in model.modules():
        if bfloat16 and isinstance(module, nn.Linear) and not module.weight.requires_grad:
            module.weight.data = module.weight.data.bfloat16()
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    optimizer = torch.optim.AdamW(trained.values(), lr=learning_rate, fused=True)
    warm_up = round(_WARM_UP_SHARE * len(batches))
    schedule = get_linear_schedule_with_warmup(optimizer, warm_up, len(batches))
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True)
        model.load_state_dict(state["weights"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        schedule.load_state_dict(state["schedule"])
        log.info("training_resumed", step=schedule.last_epoch)

    seed = torch.initial_seed()
    done = schedule.last_epoch
    progress = tqdm(batches[done:], initial=done, total=len(batches), unit="step", mininterval=2)
    for step, batch in enumerate(progress, done + 1):
        # Seeded by step, so that a resumed run draws the same dropout as an unbroken one.
        torch.manual_seed(seed + step)
        with torch.autocast(device, torch.bfloat16, bfloat16), disable_input_dtype_casting(model):
            loss = loss_of(batch)
        loss.backward()
        nn.utils.clip_grad_norm_(trained.values(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        progress.set_postfix(loss=loss.item(), refresh=False)
        if step % _CHECKPOINT_STEPS == 0:
            checkpoint.parent.mkdir(parents=True, exist_ok=True)
            partial = checkpoint.with_suffix(".partial")
            optimiser_state = {
                "optimizer": optimizer.state_dict(),
                "schedule": schedule.state_dict(),
            }
            torch.save({"weights": trained, **optimiser_state}, partial)
            partial.replace(checkpoint)
    model.eval()
