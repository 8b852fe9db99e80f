"""What other tools and people call the columns."""

import re
from collections.abc import Collection, Mapping

from grokmetrics._support import checks

ACCURACIES = ("train_accuracy", "test_accuracy")
STANDARD = ("step", "train_loss", "test_loss", *ACCURACIES, "weight_norm", "wave_share")

HUGGING_FACE = {"loss": "train_loss", "eval_loss": "test_loss", "eval_accuracy": "test_accuracy"}
LIGHTNING = {
    "val_loss": "test_loss",
    "val_acc": "test_accuracy",
    "val_accuracy": "test_accuracy",
    "train_acc": "train_accuracy",
}

# Best first. W&B's own "Step" and "_step" count calls to its log, so they come after real steps.
_STEP_NAMES = ("trainer/global_step", "train/global_step", "global_step", "step", "steps", "_step")


def folded(name: str) -> str:
    """A name without its letter case, spacing, or a percent sign at the end."""
    return re.sub(r"[\s-]+", "_", re.sub(r"[\s(\[]*%[)\]]?$", "", name.strip()).lower())


def step_column(names: Collection[str], renames: Mapping[str, str]) -> str | None:
    chosen = [old for old, new in renames.items() if new == "step"]
    if not chosen and "step" in names:
        return "step"
    by_folded = {folded(name): name for name in names}
    return next((by_folded[n] for n in map(folded, chosen or _STEP_NAMES) if n in by_folded), None)


def no_step_column(names: Collection[str]) -> ValueError:
    return ValueError(
        f"There is no step column among {checks.listing(names)}. "
        "Name it with columns={'its name': 'step'}."
    )


def new_names(
    names: Collection[str], renames: Mapping[str, str], defaults: Mapping[str, str]
) -> dict[str, str]:
    """Each column's final name: the user's choice, else the format's default, else its own."""
    chosen = {}
    for old, new in renames.items():
        matches = [old] if old in names else [n for n in names if folded(n) == folded(old)]
        if len(matches) == 1:
            chosen[matches[0]] = new
        elif new != "step":
            raise ValueError(f"columns renames {old!r}, but the log has {checks.listing(names)}.")
    for old, new in defaults.items():
        if old in names and old not in chosen and new not in (*names, *chosen.values()):
            chosen[old] = new
    final = {name: chosen.get(name, name) for name in names}
    taken: dict[str, str] = {}
    for old, new in final.items():
        if taken.setdefault(new, old) != old:
            raise ValueError(f"{taken[new]!r} and {old!r} would both be {new!r}. Rename one.")
    return final


def without_wandb_run(names: list[str], renames: Mapping[str, str]) -> list[str]:
    """A chart's export has "run - metric" beside its __MIN and __MAX. Blank names are skipped."""
    metrics = [name for name in names if f"{name}__MIN" in names and " - " in name]
    runs = {name.rpartition(" - ")[0] for name in metrics}
    if len(runs) > 1:
        runs = {name.rpartition(" - ")[0] for name in metrics if name in renames}
        if len(runs) != 1:
            raise ValueError(
                f"This export holds several runs: {checks.listing(metrics)}. Choose one by "
                f"renaming its columns, as in columns={{{metrics[0]!r}: 'test_accuracy'}}."
            )
    short = {f"{name}{end}": "" for name in metrics for end in ("", "__MIN", "__MAX")}
    for name in metrics:
        run, _, metric = name.rpartition(" - ")
        if run in runs and metric != "_step":
            short[name] = name if name in renames else metric
    return [short.get(name, name) for name in names]
