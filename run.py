"""Run the quick start or the tests, with nothing installed but Python and pip.

    python run.py quickstart
    python run.py test [arguments for pytest]

The project is installed into .venv, or into the folder that SC_WRENCH_VENV names. Later runs reuse it.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
COMMANDS = {
    "quickstart": (".", ["tutorials/quickstart.py"]),
    "test": (".[test]", ["-m", "pytest", "--numprocesses=auto"]),
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("sc-wrench needs Python 3.11 or later.")
    requirement, arguments = COMMANDS[sys.argv[1]]
    folder = Path(os.environ.get("SC_WRENCH_VENV") or ROOT / ".venv").resolve()
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    print(f"Installing into {folder} (a few minutes the first time)", flush=True)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests take a process for each core
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", requirement]
    sys.exit(subprocess.call(install, cwd=ROOT) or subprocess.call([python, *arguments, *sys.argv[2:]], cwd=ROOT))
