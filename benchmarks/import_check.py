"""Imported agents against stable-baselines and SB3 themselves, on the same observations. `make peers` installs those.

The libraries save agents of many shapes for this. ZOO is a folder of <sb2 or sb3>_<algorithm>_<env>/<env>.zip or .pkl
from the public zoos, which the libraries then load: give only files that you trust.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import trpo_kfac
from trpo_kfac.interop.importing import Hints, import_file

HERE = Path(__file__).resolve().parent


def ask(library: str, *arguments: Path) -> None:
    python = HERE.parent / f".venv-{library}/bin/python"
    done = subprocess.run([python, HERE / "peer_side/peer_agents.py", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{library} failed:\n{done.stderr}")


def compare(agent: Path, answers: Path) -> float:
    """The largest difference between their deterministic actions and ours."""
    expected, out = np.load(answers), answers.with_suffix(".imported")
    import_file(str(agent), out, Hints())
    with trpo_kfac.load(out) as policy:
        return float(np.abs(np.float64(policy.act(expected["observations"])) - expected["actions"]).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", nargs="?", type=Path, metavar="ZOO")
    zoo, errors = parser.parse_args().zoo, {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for library in ("sb2", "sb3"):
            ask(library, folder)
            agents = {path.with_suffix(".npz"): path for path in folder.glob(f"{library}_*.[zp][ik][pl]")}
            given = sorted(zoo.glob(f"{library}_*/*.[zp][ik][pl]")) if zoo else []
            if given:
                ask(library, folder, *given)
            agents.update({folder / f"{path.parent.name}.npz": path for path in given})
            errors.update({key.stem: compare(path, key) for key, path in sorted(agents.items()) if key.exists()})
    for agent, error in errors.items():
        print(f"{agent:40} {error:.1e}")
    raise SystemExit(int(max(errors.values()) > 1e-4))


if __name__ == "__main__":
    main()
