import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "docs/auto.md", "docs/command-line.md", "docs/search.md", "docs/stackers.md"]


@pytest.mark.parametrize("page", PAGES)
def test_the_pages_code_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
