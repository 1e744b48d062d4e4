"""The optimisation loop of all training: schedule, precision, progress and checkpoints."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import structlog
import torch
from joblib import cpu_count
from peft.helpers import disable_input_dtype_casting
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from tqdm import tqdm
from transformers import get_linear_schedule_with_warmup

Batch = TypeVar("Batch")

CHECKPOINT_SECONDS = 10
# A large checkpoint is written less often, so that it takes at most this share of the time.
_SAVING_SHARE = 0.02
_WARM_UP_SHARE = 0.06
# The moving average looks back over about this share of the steps.
_AVERAGED_SHARE = 0.2

log = structlog.get_logger()


@dataclass(frozen=True)
class EarlyStopping:
    """The best weights are kept, and those at the start count too."""

    score: Callable[[], float]
    every: int
    patience: int


def keep_to_cpu_quota() -> None:
    """torch counts the host's cores, and joblib a container's quota."""
    torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))


@cache
def device() -> str:
    return "cuda" if torch.cuda.is_available() else "cpu"


@contextmanager
def precision(model: nn.Module) -> Iterator[None]:
    """bfloat16 where the hardware has it. Emulated, it is slower than float32."""
    with torch.autocast(device(), torch.bfloat16, _bfloat16()), disable_input_dtype_casting(model):
        yield


def _bfloat16() -> bool:
    if device() == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def batched(rows: Sequence[Batch], size: int) -> list[Sequence[Batch]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def fit(
    model: nn.Module,
    batches: Sequence[Batch],
    loss_of: Callable[[Batch], Tensor],
    *,
    learning_rate: float,
    checkpoint: Path,
    averaging: bool = False,
    stopping: EarlyStopping | None = None,
) -> int:
    """Take one step a batch, and return how many steps the final weights have had.

    If `checkpoint` exists, go on from where it was written.
    """
    keep_to_cpu_quota()
    model.to(device())
    for module in model.modules():
        if _bfloat16() and isinstance(module, nn.Linear) and not module.weight.requires_grad:
            module.weight.data = module.weight.data.bfloat16()
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    weights = [weight.detach() for weight in trained]
    optimizer = torch.optim.AdamW(trained, lr=learning_rate, fused=True)
    warm_up = round(_WARM_UP_SHARE * len(batches))
    schedule = get_linear_schedule_with_warmup(optimizer, warm_up, len(batches))
    average = get_ema_multi_avg_fn(max(1 - 1 / (_AVERAGED_SHARE * len(batches)), 0))
    # The average so far, or the best so far.
    kept = [weight.clone() for weight in weights] if averaging or stopping else []
    if checkpoint.exists():
        state = torch.load(checkpoint, device(), weights_only=True)
        _copy(state["weights"], weights + kept)
        optimizer.load_state_dict(state["optimizer"])
        schedule.load_state_dict(state["schedule"])
        best, best_step = state["best"]
        log.info("training_resumed", step=schedule.last_epoch)
    else:
        model.eval()
        best, best_step = stopping.score() if stopping else 0.0, 0

    seed, done = torch.initial_seed(), schedule.last_epoch
    save_at = time.monotonic() + CHECKPOINT_SECONDS
    model.train()
    with tqdm(batches[done:], initial=done, total=len(batches), unit="step", mininterval=2) as bar:
        for step, batch in enumerate(bar, done + 1):
            # Seeded by step, so that a resumed run draws the same dropout as an unbroken one.
            torch.manual_seed(seed + step)
            with precision(model):
                loss = loss_of(batch)
            loss.backward()
            nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            if stopping and (step % stopping.every == 0 or step == len(batches)):
                model.eval()
                if (score := stopping.score()) > best:
                    best, best_step = score, step
                    _copy(weights, kept)
                bar.set_postfix(score=score, best=best)
                if step - best_step >= stopping.patience * stopping.every:
                    break
                model.train()
            elif averaging and not stopping:
                average(kept, weights, step)
            if (now := time.monotonic()) >= save_at:
                state = {"optimizer": optimizer.state_dict(), "schedule": schedule.state_dict()}
                _save({"weights": weights + kept, "best": (best, best_step), **state}, checkpoint)
                save_at = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / _SAVING_SHARE)
    _copy(kept, weights[: len(kept)])
    model.eval()
    return best_step if stopping else len(batches)


def _copy(sources: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)


def _save(state: dict[str, Any], checkpoint: Path) -> None:
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    partial = checkpoint.with_suffix(".partial")
    torch.save(state, partial)
    partial.replace(checkpoint)
