"""Set up a private environment in .venv, and run fairnorm or its tests there.

python start.py demo        any fairnorm command, with its arguments
python start.py test        the tests; further arguments go to pytest
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    """Install the package, unless that has been done since pyproject.toml last changed."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + extras.encode()).hexdigest()
    stamp = HOME / f"installed-{digest[:16]}"
    if not stamp.exists():
        print(f"Installing into {HOME} (once; about a minute) ...", file=sys.stderr)
        if not PYTHON.exists():
            subprocess.run([sys.executable, "-m", "venv", HOME], check=True)
        subprocess.run(
            [PYTHON, "-m", "pip", "install", "-q", "-e", f".{extras}"], check=True, cwd=ROOT
        )
        stamp.touch()


def main(arguments: list) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036  (this file also runs on older Pythons)
        sys.exit("fairnorm needs Python 3.11 or later.")
    testing = arguments[:1] == ["test"]
    try:
        install("[test]" if testing else "")
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; the cause is above.")
    if testing:
        return subprocess.call([PYTHON, "-m", "pytest", "-n", "auto", *arguments[1:]], cwd=ROOT)
    return subprocess.call([PYTHON, "-m", "fairnorm", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
