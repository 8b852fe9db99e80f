"""Only the runs that the paper itself reports, at seed 0. The claim scripts reuse them."""

import time

import lab

RUNS = {
    **{f"decay {decay}": lab.main_run(decay) for decay in (0, 1, 3)},
    "decay 0.3": lab.short_run(0.3, 0.4),
    "decay 1, to ablate": {"decay": 1, "steps": 12_000},
    "decay 0, to ablate": {"decay": 0, "steps": 6_000},
    **{f"norm held at {norm}": lab.held_run(norm) for norm in (55, 88)},
    **{f"fraction {f}": lab.short_run(1, f) for f in (0.2, 0.3, 0.5, 0.7)},
}

if __name__ == "__main__":
    parser = lab.parser()
    parser.set_defaults(seeds=1)
    started = time.perf_counter()
    for name, histories in lab.run(RUNS, parser.parse_args()).items():
        last = histories[0].row(-1)
        print(
            f"{name:20} step {last['step']:6,}: test accuracy {last['test_accuracy']:.3f}, "
            f"norm {last['weight_norm']:5.1f}, wave share {last['wave_share']:.2f}"
        )
    print(f"{time.perf_counter() - started:.0f} s")
