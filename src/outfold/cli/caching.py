"""`outfold cache`."""

from pathlib import Path

from rich.filesize import decimal

from outfold import cache_size, clear_cache


def show_cache(folder: Path, clear: bool) -> None:
    if not folder.expanduser().is_dir():
        raise FileNotFoundError(f"There is no folder {folder}. Name one that --cache was given.")
    size = decimal(cache_size(folder))
    if clear:
        clear_cache(folder)
        print(f"Deleted {size} of fits from {folder}.")
    else:
        print(f"{folder} holds {size} of fits.")
