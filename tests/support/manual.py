"""The manual's pages, and the examples on them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def read_examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)
