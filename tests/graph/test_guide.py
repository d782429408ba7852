import re
from pathlib import Path

from outfold.stacking.graph import LABEL_FREE

GUIDE = Path(__file__).parents[2] / "docs" / "graphs.md"


def test_the_code_in_the_guide_runs():
    blocks = re.findall(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    listed, names = set(LABEL_FREE), {}
    try:
        exec("\n".join(blocks), names)
    finally:
        LABEL_FREE.intersection_update(listed)
    assert names["branches"].score(names["frame"], names["y"]) > 0.65
