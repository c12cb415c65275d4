"""Time `dllogic check` beside `vehicle typecheck`, and on generated specs of two sizes.

    DLLOGIC_PEERS=/path/to/venv python benchmarks/check.py

Each time is the median over whole processes, with the commands taking turns.
Vehicle keeps the cache that it writes beside a spec, so its time is that of a repeated check.
"""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import dllogic
from dllogic.source import shipped

CHECK = [str(Path(sys.executable).with_name("dllogic")), "check"]
BOUNDS = 60


def generated(properties: int) -> str:
    lines = ["@network", f"f : Tensor Real [{BOUNDS}] -> Tensor Real [5]"]
    for k in range(properties):
        bounds = (f"0.{k % 100:02}{i:02} <= x ! {i} <= 1.{k % 97:02}{i:02}" for i in range(BOUNDS))
        guard = " and\n  ".join(bounds)
        lines += ["@property", f"p{k} : Bool", f"p{k} = forall x .\n  {guard} => f x ! 0 > 0"]
    return "\n".join(lines)


def measure(commands: dict[str, list[str]], repeats: int) -> list[float]:
    """Print the seconds and peak memory of each command, and return the seconds."""
    runs: dict[str, list[float]] = {name: [] for name in commands}
    peaks = {}
    for _ in range(repeats + 1):
        for name, command in commands.items():
            start = time.perf_counter()
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                _, status, usage = os.wait4(process.pid, 0)
            runs[name].append(time.perf_counter() - start)
            peaks[name] = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
            if status:
                sys.exit(f"{name} failed")
    seconds = [median(times[1:]) for times in runs.values()]  # the first run warms the disk cache
    for name, taken in zip(commands, seconds, strict=True):
        print(f"{name:32}{taken:8.3f} s{peaks[name]:7.0f} MB")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=30)
    repeats = parser.parse_args().repeats
    # pip compiles what it installs, as it did for the peer, but not an editable checkout.
    compileall.compile_dir(Path(dllogic.__file__).parent, quiet=1)

    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "robustness.vcl")
        spec.write_bytes((shipped("specs") / "robustness.spec").read_bytes())
        commands = {
            "dllogic check": [*CHECK, str(spec)],
            "python -c pass (the floor)": [sys.executable, "-c", "pass"],
        }
        if peers := os.environ.get("DLLOGIC_PEERS"):
            vehicle = str(Path(peers, "bin", "vehicle"))
            commands["vehicle typecheck"] = [vehicle, "typecheck", "-s", str(spec)]
        ours, _, *theirs = measure(commands, repeats)
        print(f"ours / Vehicle's: {ours / theirs[0]:.2f}\n" if theirs else "no DLLOGIC_PEERS\n")

        commands = {}
        for properties in (100, 1_000):
            path = Path(folder, f"{properties}.spec")
            size = path.write_text(generated(properties))
            commands[f"{properties} properties, {size // 1000} KB"] = [*CHECK, str(path)]
        small, large = measure(commands, max(1, repeats // 10))
        print(f"large / small: {large / small:.1f}")


if __name__ == "__main__":
    main()
