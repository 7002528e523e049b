"""What the benchmarks share: the simulated studies, and their options on the command line."""

import argparse
import json
import subprocess
import sys
from pathlib import Path


def parser(description: str) -> argparse.ArgumentParser:
    """The options that every benchmark has."""
    made = argparse.ArgumentParser(description=description)
    default = Path(__file__).resolve().parents[2] / "shared"
    made.add_argument("--shared", type=Path, default=default, help="the folder that holds bench/")
    made.add_argument("--seed", type=int, default=11)
    made.add_argument("--scale", type=float, default=1.0, help="multiplies every sample size")
    return made


def simulate(shared: Path, folder: Path, seed: int, scale: float, *names: str) -> dict:
    """Write simulated studies into `folder`, and return the truth behind them."""
    options = ["--seed", str(seed), "--scale", str(scale), "--only", *names]
    subprocess.run([sys.executable, shared / "bench/studies.py", folder, *options], check=True)
    return json.loads((folder / "truth.json").read_text())


def numbered(data, prefix: str) -> list[str]:
    """The columns item1, item2 and so on."""
    return list(data.filter(regex=rf"^{prefix}\d+$"))


def show(rows: list[dict]) -> None:
    """Print rows as a Markdown table."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print("\n".join(f"| {' | '.join(map(str, line))} |" for line in lines), end="\n\n", flush=True)
