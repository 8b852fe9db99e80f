"""Every claim, and with --docs the page of results."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import c1_no_norm_limit
import c2_decay
import c3_ablation
import c4_inflation
import c5_small_norm
import c6_without_decay
import c7_data_fraction
import c8_efficiency
import lab
import p19_1_norm_35

import grokmetrics as gm

CLAIMS = [
    c1_no_norm_limit, c2_decay, c3_ablation, c4_inflation, c5_small_norm, c6_without_decay,
    c7_data_fraction, c8_efficiency, p19_1_norm_35,
]  # fmt: skip
REPORTED = {
    (1, 0.4): lab.main_run(1),
    (0, 0.4): lab.main_run(0),
    (3, 0.4): lab.main_run(3),
    (1, 0.5): lab.short_run(1, 0.5),
    (1, 0.7): lab.short_run(1, 0.7),
    (0.3, 0.4): lab.short_run(0.3, 0.4),
    (1, 0.3): c7_data_fraction.RUNS["fraction 0.3"],
}


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def write_page(docs: Path, entries: list[tuple[str, str, lab.Outcome]], seeds: int) -> None:
    ledger, sections = [], []
    for claim, criterion, (lines, verdict, figure) in entries:
        first, second = (
            [name, paper or "not run", ours]
            for name, paper, _, ours in (line.cells() for line in lines[:2])
        )
        ledger += [[claim, *first, f"**{verdict}**"], ["", *second, ""]]
        numbers = table(["", "Paper", "Seed 0", f"{seeds} seeds"], [line.cells() for line in lines])
        sections.append(
            f"## {claim}\n\n**{verdict.capitalize()}.** Criterion: {criterion}\n\n{numbers}"
        )
        shutil.copy(figure, docs / "figures")
        sections.append(f"![Figure for {figure.stem.upper()}](figures/{figure.name})")
    page = Path(__file__).with_name("page.md").read_text()
    page = page.format(
        seeds=seeds,
        ledger=table(["Claim", "Quantity", "Paper", "Ours", "Verdict"], ledger),
        sections="\n\n".join(sections),
    )
    (docs / "claims.md").write_text(page)


def write_reported_runs(folder: Path, runs: lab.Runs) -> None:
    """Seed 0 of a few runs as a sweep folder, thinned enough to commit, for the docs' report."""

    def thinned(decay: float, fraction: float) -> gm.History:
        return gm.History(
            {
                name: float(f"{value:.4g}") if isinstance(value, float) else value
                for name, value in row.items()
                if row["step"] % 500 == 0 or not name.startswith("embedding")
            }
            for row in runs[decay, fraction][0]
            if row["step"] % 10 == 0
        )

    shutil.rmtree(folder, ignore_errors=True)
    settings = [{"decay": decay, "fraction": fraction} for decay, fraction in runs]
    with ThreadPoolExecutor(1) as thread:
        gm.sweep(thinned, settings, directory=folder, executor=thread, version="thinned")


if __name__ == "__main__":
    parser = lab.parser()
    parser.add_argument("--docs", action="store_true", help="rewrite docs/claims.md")
    options, started = parser.parse_args(), time.perf_counter()
    if options.docs and options.quick:
        parser.error("shortened runs do not go in the docs")
    # One sweep first, so that no core waits for the end of a claim.
    lab.run({(claim, name): run for claim in CLAIMS for name, run in claim.RUNS.items()}, options)
    entries = [(claim.CLAIM, claim.CRITERION, lab.examine(claim, options)) for claim in CLAIMS]
    print(f"\n{time.perf_counter() - started:.0f} s")
    if options.docs:
        here = Path(__file__).resolve().parent
        write_page(here.parents[1] / "docs", entries, options.seeds)
        write_reported_runs(here / "paper_runs", lab.run(REPORTED, options))
