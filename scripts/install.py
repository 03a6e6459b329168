"""Install a lock file and the checkout itself into .venv. run.sh calls this, with any Python 3.11+."""

import fcntl
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
PIP = (PYTHON, "-I", "-m", "pip", "--quiet", "--disable-pip-version-check", "--no-input")


def install(lock: Path) -> None:
    stamp = VENV / f"{lock.name}.stamp"
    wanted = f"{ROOT}\n{lock.read_text('utf-8')}"
    usable = PYTHON.exists() and subprocess.run([*PIP, "--version"], capture_output=True).returncode == 0
    # The stamp is current if another run.sh got here first, or if git only touched the lock.
    if not (usable and stamp.exists() and stamp.read_text("utf-8") == wanted):
        print(f"Installing {lock.name} into {VENV}. This happens once.", flush=True)
        if not usable:
            cure = f"cannot make {VENV}. On Debian and Ubuntu: sudo apt install python3-venv"
            step(cure, sys.executable, "-m", "venv", "--clear", VENV)
        cure = "the installation failed. Fix what pip says above, such as the network, and run this again"
        # Two packages have only a setup.py, about which Debian 12's pip warns at length without this flag.
        step(cure, *PIP, "install", "--no-deps", "--use-pep517", "--requirement", lock)
        step(cure, *PIP, "install", "--no-deps", "--editable", ".")
        step("the source does not compile", PYTHON, "-m", "compileall", "-q", "lib", "scripts")
    stamp.write_text(wanted, "utf-8")


def step(failure: str, *command: str | Path) -> None:
    if subprocess.run(command, cwd=ROOT).returncode:
        sys.exit(f"claude-mail: {failure}")


if __name__ == "__main__":
    with open(__file__) as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        install(ROOT / sys.argv[1])
