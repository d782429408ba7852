"""The `outfold` command. Its work is imported only once the arguments have been read."""

import io
import os
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

from cyclopts import App

from outfold.cli.options import FitOptions, PredictOptions, ReadOptions

app = App(
    name="outfold",
    help="Stack models on a table, then predict new rows. To see it work, run `outfold demo`.",
    version=lambda: version("outfold"),
)


@app.command
def fit(data: Path, /, *, options: FitOptions, reading: ReadOptions | None = None) -> None:
    """Train a stack that predicts one column of a table, and save it.

    Parameters
    ----------
    data
        A CSV, TSV, Excel or Parquet file.
    """
    from outfold.cli.fitting import fit_file

    fit_file(data, options, reading or ReadOptions())


@app.command
def predict(
    model: Path,
    data: Path,
    /,
    *,
    options: PredictOptions | None = None,
    reading: ReadOptions | None = None,
) -> None:
    """Write each row of a table, in order, with its prediction as the last column.

    Parameters
    ----------
    model
        A file that `outfold fit` saved.
    data
        A table with the columns that the model was trained on.
    """
    from outfold.cli.predicting import predict_file

    predict_file(model, data, options or PredictOptions(), reading or ReadOptions())


@app.command
def demo() -> None:
    """Fit and predict a generated table of flats. It needs no download and leaves no files."""
    from outfold.cli.demo import run_demo

    run_demo()


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # The locale's may lack the user's characters.
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
        try:
            app(arguments, result_action="return_value")
        except BrokenPipeError:  # As after `| head`. Python would try to flush again on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(141)
        except (ValueError, TypeError, OSError, RuntimeError, ImportError, MemoryError) as error:
            sys.exit(f"Error: {error}")
        except KeyboardInterrupt:
            sys.exit(130)
