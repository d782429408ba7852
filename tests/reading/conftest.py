from itertools import count

import pytest


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a new file, and return its path."""
    numbers = count()

    def write(content, suffix=".csv", encoding="utf-8"):
        path = tmp_path / f"table{next(numbers)}{suffix}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def write_column(write):
    """Write cells as the column "x", beside a row number."""

    def write_column(cells, separator=","):
        rows = [f'{number}{separator}"{cell}"\n' for number, cell in enumerate(cells)]
        return write(f"n{separator}x\n" + "".join(rows))

    return write_column
