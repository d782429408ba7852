"""The most that Outfold takes on. Past these, it refuses before any long work starts."""

MAX_ROWS = 50_000_000
MAX_COLUMNS = 100_000
MAX_CLASSES = 1000
MAX_FILE_BYTES = 8 * 2**30
# With fewer classes than this, a short table may rightly have about one row for each.
_MIN_IDENTIFIERS = 30


def check_rows(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"The table has {n_rows:,} rows, and the limit is {MAX_ROWS:,}. Use a sample of them."
        )


def check_columns(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(
            f"The table has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. Leave some "
            "out, or check that its rows and columns are not swapped."
        )


def check_file_size(n_bytes: int) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise ValueError(
            f"The file holds more than {MAX_FILE_BYTES / 2**30:g} GiB of data, which is the limit "
            "for reading a table whole. Use a sample of its rows."
        )


def check_classes(n_classes: int, n_rows: int) -> None:
    if n_classes > MAX_CLASSES:
        problem = f", and the limit is {MAX_CLASSES:,}"
    elif n_classes >= _MIN_IDENTIFIERS and 2 * n_classes > n_rows:
        problem = f" in {n_rows:,} rows, which is too few rows to learn them from"
    else:
        return
    raise ValueError(
        f"The target has {n_classes:,} classes{problem}. "
        "Is it an identifier, or a number that needs a regressor?"
    )
