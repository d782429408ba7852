"""The `outfold` command. Its work is imported only once the arguments have been read."""

import io
import os
import sys
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from outfold.cli.options import (
    BlendOptions,
    CompactOptions,
    EvaluateOptions,
    FitOptions,
    ModelOptions,
    PredictOptions,
    ReadOptions,
    RefitOptions,
)

_HELP = """Stack models on a table, then predict new rows. To see it work, run `outfold demo`.

```
outfold fit sales.csv --target price
outfold evaluate model.outfold last_month.csv
outfold predict model.outfold next_week.csv --out scored.csv
```

`outfold COMMAND --help` explains each command.
"""

app = App(
    name="outfold",
    help=_HELP,
    version=lambda: version("outfold"),
    default_parameter=Parameter(show_default=False),
)


@app.command(sort_key=1)
def fit(data: Path, /, *, options: FitOptions, reading: ReadOptions | None = None) -> None:
    """Train a stack that predicts one column of a table, and save it.

    It first shows how it read the table. It ends with an estimate of the error on new rows,
    beside that of the best single model.

        outfold fit sales.csv --target price --report report.html
        outfold fit visits.xlsx --target cured --group patient --time 300

    Parameters
    ----------
    data
        A CSV, TSV, Excel or Parquet file.
    """
    from outfold.cli.fitting import fit_file

    fit_file(data, options, reading or ReadOptions())


@app.command(sort_key=2)
def predict(
    model: Path,
    data: Path,
    /,
    *,
    options: PredictOptions | None = None,
    reading: ReadOptions | None = None,
) -> None:
    """Write each row of a table, in order, with its prediction as the last column.

    Columns are matched by name, and read as they were in training. A large file is worked
    through in pieces.

        outfold predict model.outfold new.csv --out scored.csv
        outfold predict model.outfold new.csv --keep id --interval 0.9

    Parameters
    ----------
    model
        A file that `outfold fit` saved.
    data
        A table with the columns that the model uses.
    """
    from outfold.cli.predicting import predict_file

    predict_file(model, data, options or PredictOptions(), reading or ReadOptions())


@app.command(sort_key=3)
def evaluate(
    model: Path,
    data: Path,
    /,
    *,
    options: EvaluateOptions | None = None,
    reading: ReadOptions | None = None,
) -> None:
    """Score a model on test rows, beside the simpler models that it has to beat.

    Use rows that it was not trained on: on the others, any model looks better than it is.

        outfold evaluate model.outfold last_month.csv

    Parameters
    ----------
    model
        A file that `outfold fit` saved.
    data
        A table with the target and the columns that the model uses.
    """
    from outfold.cli.evaluating import evaluate_file

    evaluate_file(model, data, options or EvaluateOptions(), reading or ReadOptions())


@app.command(sort_key=4)
def inspect(model: Path, /, *, options: ModelOptions | None = None) -> None:
    """Show what a saved model predicts, which columns it needs, and how it scored.

    Without --trust, it runs no code from the file.

    Parameters
    ----------
    model
        A file that `outfold fit` saved.
    """
    from outfold.cli.inspecting import inspect_file

    inspect_file(model, options or ModelOptions())


@app.command(sort_key=5)
def refit(
    model: Path,
    data: Path,
    /,
    *,
    options: RefitOptions | None = None,
    reading: ReadOptions | None = None,
) -> None:
    """Train a model's stack again on a newer table, with the same members, sizes and combiner.

        outfold refit model.outfold sales_to_june.csv --out june.outfold

    Parameters
    ----------
    model
        A file that `outfold fit` saved.
    data
        A table with the target and the columns that the model uses.
    """
    from outfold.cli.refitting import refit_file

    refit_file(model, data, options or RefitOptions(), reading or ReadOptions())


@app.command(sort_key=6)
def blend(
    files: list[Path], /, *, options: BlendOptions, reading: ReadOptions | None = None
) -> None:
    """Combine the out-of-fold (OOF) predictions of your own models, and write a submission.

        outfold blend oof/*.csv --truth train.csv --target y --id id --test test/*.csv --metric auc

    Parameters
    ----------
    files
        Each model's OOF predictions, as CSV, Parquet or .npy files, or a folder of them.
    """
    from outfold.cli.blending import blend_files

    blend_files(files, options, reading or ReadOptions())


@app.command(sort_key=7)
def compact(
    model: Path,
    data: Path,
    /,
    *,
    options: CompactOptions | None = None,
    reading: ReadOptions | None = None,
) -> None:
    """Distil a stack into one small model that is quick to run, and say what that gives up.

        outfold compact model.outfold sales.csv --test last_month.csv

    Parameters
    ----------
    model
        A file that `outfold fit` saved.
    data
        Its training table, or other rows like those.
    """
    from outfold.cli.shipping import compact_file

    compact_file(model, data, options or CompactOptions(), reading or ReadOptions())


@app.command(sort_key=8)
def export(
    model: Path,
    /,
    *,
    out: Path = Path("model.onnx"),
    trust: Annotated[bool, Parameter(negative=())] = False,
) -> None:
    """Write a compact model as an ONNX graph, which runs without Outfold.

    Parameters
    ----------
    model
        A file that `outfold compact` saved.
    out
        The file to write. By default, model.onnx.
    trust
        Load a model that holds your own scorer. Such a file can run code.
    """
    from outfold.cli.shipping import export_file

    export_file(model, out, trust)


@app.command(sort_key=9)
def demo() -> None:
    """Fit and predict a generated table of flats. It leaves only a report, to open."""
    from outfold.cli.demo import run_demo

    run_demo()


@app.command(sort_key=10)
def cache(folder: Path, /, *, clear: Annotated[bool, Parameter(negative=())] = False) -> None:
    """Show the size of the fits that `outfold fit --cache` has kept, or delete them.

    Parameters
    ----------
    folder
        The folder that was given to --cache.
    clear
        Delete the fits. Other files in the folder stay.
    """
    from rich.filesize import decimal

    from outfold import cache_size, clear_cache

    if not folder.expanduser().is_dir():
        raise FileNotFoundError(f"There is no folder {folder}. Name one that --cache was given.")
    size = decimal(cache_size(folder))
    if clear:
        clear_cache(folder)
        print(f"Deleted {size} of fits from {folder}.")
    else:
        print(f"{folder} holds {size} of fits.")


@app.command(sort_key=11)
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that lets a shell complete commands and flags.

        source <(outfold completion bash)

    Parameters
    ----------
    shell
        The shell to print it for.
    """
    print(app.generate_completion(shell=shell))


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
        except MemoryError:
            sys.exit("Error: The memory ran out. Use fewer rows or columns, or fewer --jobs.")
        except (ValueError, TypeError, OSError, RuntimeError, ImportError) as error:
            sys.exit(f"Error: {error}")
        except KeyboardInterrupt:
            sys.exit(130)
