"""The README's figures, each of which is written by the script that measures it."""

import re
from pathlib import Path

README = Path(__file__).parents[1] / "README.md"


def publish(name: str, text: str) -> None:
    """Puts the text between the comments that bear this name."""
    span = re.compile(rf"(<!-- {name} -->).*?(<!-- end -->)", re.DOTALL)
    page, count = span.subn(lambda found: found[1] + text + found[2], README.read_text())
    if count != 1:
        raise ValueError(f"The README has {count} places for {name!r}. Give it one.")
    README.write_text(page)
