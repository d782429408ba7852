"""Run the benchmarks, one at a time and each in a process of its own.

    python benchmarks/run.py [--tables FOLDER] [--tabarena FOLDER] [--only NAME ...]

Those on public tables need `--tables`, and the accuracy needs `--tabarena`. Keep the
machine free of other work.
"""

import argparse
import subprocess
import sys
from pathlib import Path

GENERATED = (
    *("overhead", "interfaces", "column_transformers", "files", "commands"),
    *("scale", "cluster", "kills"),
)


def runs(tables: Path | None, tabarena: Path | None) -> list[list[str]]:
    lines = [[name] for name in GENERATED] + [["blend", "--speed", "--auc-steps", "1"]]
    if tables:
        lines += [[name, str(tables)] for name in ("blend", "graph", "metrics", "honesty")]
        for candidates, rows in (("5", "3000"), ("15", "1000")):
            lines.append(["search", str(tables), "--candidates", candidates, "--rows", rows])
    if tabarena:
        lines += [["tabarena", str(tabarena), "--budget", budget] for budget in ("60", "10")]
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tables", type=Path)
    parser.add_argument("--tabarena", type=Path)
    parser.add_argument("--only", nargs="+", help="names of scripts, such as overhead")
    arguments = parser.parse_args()
    lines = runs(arguments.tables, arguments.tabarena)
    names = list(dict.fromkeys(name for name, *_ in lines))
    if unknown := set(arguments.only or ()) - set(names):
        parser.error(f"{min(unknown)!r} is not one of {names}, or it needs --tables.")
    for name, *options in lines:
        if name in (arguments.only or names):
            print("\n#", name, *options, flush=True)
            script = Path(__file__).with_name(f"{name}.py")
            subprocess.run([sys.executable, script, *options], check=True)


if __name__ == "__main__":
    main()
