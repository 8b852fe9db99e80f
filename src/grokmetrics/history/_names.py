"""The one table of what other tools and people call the columns."""

import functools
import re
import unicodedata
from collections.abc import Collection, Mapping

from grokmetrics._support import checks

ACCURACIES = ("train_accuracy", "test_accuracy")
STANDARD = (
    "train_loss",
    "test_loss",
    *ACCURACIES,
    "test_margin_score",
    "test_logit_score",
    "test_chance_loss",
    "weight_norm",
    "wave_share",
)

RUN_MARK = " - "  # between a run's name and its column's, as W&B exports several runs

# In each list the best comes first. W&B's own "Step" and "_step" count calls to its log.
GLOBAL_STEPS = ("trainer/global_step", "train/global_step", "global_step")
_STEPS = (*GLOBAL_STEPS, "step", "steps", "iteration", "iterations", "iter", "_step")
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing", "val", "valid", "validation", "eval", "dev"), "test"),
}
_QUANTITIES = {
    **dict.fromkeys(("loss", "losses"), "loss"),
    **dict.fromkeys(("accuracy", "accuracies", "acc", "accs"), "accuracy"),
    "margin_score": "margin_score",
    "logit_score": "logit_score",
    "chance_loss": "chance_loss",
}
_UNSPLIT = {
    **dict.fromkeys(("weight_norm", "weights_norm", "param_norm", "parameter_norm"), "weight_norm"),
    "wave_share": "wave_share",
}
_FALLING = {
    *("loss", "losses", "error", "err", "error_rate", "mse", "rmse", "mae", "wer"),
    *("cross_entropy", "crossentropy", "ce", "nll", "perplexity", "ppl", "bpb", "bpc"),
}
_WHOLE = ("total", "full")  # as in total_weight_norm
_PERIODS = ("epoch", "", "step")  # Lightning's suffixes, and Keras's prefix


def folded(name: str) -> str:
    """A name without its letter case, spacing, or a percent sign at the end."""
    return re.sub(r"[\s-]+", "_", re.sub(r"[\s(\[]*%[)\]]?$", "", name.strip()).lower())


def step_column(names: Collection[str], renames: Mapping[str, str]) -> str | None:
    chosen = [old for old, new in renames.items() if new == "step"]
    if not chosen and "step" in names:
        return "step"
    by_folded = {folded(name): name for name in names}
    return next((by_folded[n] for n in map(folded, chosen or _STEPS) if n in by_folded), None)


def epoch_column(names: Collection[str]) -> str | None:
    return next((name for name in names if folded(name) in ("epoch", "epochs")), None)


def no_step_column(names: Collection[str]) -> ValueError:
    return ValueError(
        f"There is no step column among {checks.listing(names)}. "
        "Name it with columns={'its name': 'step'}."
    )


def standard_names(names: Collection[str], *, bare_is_train: bool = False) -> dict[str, str]:
    """The standard name for each of `names` that is the best of its kind.

    A bare "loss" is the training loss if `bare_is_train`, or beside a held-out loss, as in Keras.
    Where two names fit equally well, neither is chosen.
    """
    held_out = {meaning(name) for name in names}
    rivals: dict[str, list[tuple[tuple[int, ...], str]]] = {}
    for name in names:
        standard, rank = _parsed(name)
        if standard in ("loss", "accuracy") and (bare_is_train or f"test_{standard}" in held_out):
            standard = f"train_{standard}"
        if standard in STANDARD:
            rivals.setdefault(standard, []).append((rank, name))
    ranked = {standard: sorted(found) for standard, found in rivals.items()}
    return {
        best[1]: standard
        for standard, (best, *others) in ranked.items()
        if not others or others[0][0] != best[0]
    }


def meaning(name: str) -> str | None:
    """The standard name that this one stands for, or "loss" or "accuracy" if it has no split."""
    return _parsed(name)[0]


@functools.lru_cache(1024)
def quantity(name: str) -> str | None:
    """What a name's last words say that it is: "accuracy", "loss" or the like, or None."""
    subject = _subject(name)
    endings = ["_".join(subject[-2:]), *subject[-1:]]
    if not _FALLING.isdisjoint(endings):
        return "loss"
    return next((_QUANTITIES[each] for each in endings if each in _QUANTITIES), None)


def split_of(name: str) -> str | None:
    """ "train" or "test", if a name has a word for either. eval_train_loss is of "train"."""
    return next((_SPLITS[word] for word in reversed(words(name)) if word in _SPLITS), None)


def _subject(name: str) -> list[str]:
    """A name's words, less those that say on which examples, and how often."""
    return [word for word in words(name) if word not in (*_SPLITS, *_PERIODS, *_WHOLE)]


def words(name: str) -> list[str]:
    name = re.sub(r"/dataloader_idx_\d+$", "", name)  # Lightning's, where it has several loaders
    name = unicodedata.normalize("NFKC", name)
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())


@functools.lru_cache(1024)
def _parsed(name: str) -> tuple[str | None, tuple[int, ...]]:
    """The meaning, and a rank among names of that meaning. The lowest is the best."""
    parts = words(name)
    splits = [word for word in parts if word in _SPLITS]
    period = next((word for word in parts if word in _PERIODS), "")
    rest = "_".join(_subject(name))
    standard = _UNSPLIT.get(rest) or _QUANTITIES.get(rest)
    if rest in _QUANTITIES and splits:
        standard = f"{split_of(name)}_{standard}"
    split_rank = list(_SPLITS).index(splits[-1]) if splits else len(_SPLITS)
    inexact = (name != standard, folded(name) != standard)
    return standard, (*inexact, split_rank, _PERIODS.index(period), len(parts))
