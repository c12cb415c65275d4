"""The peak memory of one streamed epoch over SST-2's training set, and over ten copies of it."""

import sys
import tempfile
from pathlib import Path

from text_runs import public_text
from timing import timed_command


def peak_megabytes(folder, copies):
    data = public_text() / "sst2"
    header, *lines = (data / "train.csv").read_text(encoding="utf-8").splitlines(keepends=True)
    rows = folder / f"{copies}.csv"
    rows.write_text(header + "".join(lines) * copies, encoding="utf-8")
    command = [sys.executable, "-m", "dllogic", "train", "dllogic:text/noise", "--quiet"]
    command += ["--data", rows, "--epochs", "1", "--out", folder / f"run{copies}"]
    for option in (f"test:{data / 'dev.csv'}", "streaming:true", "model:bow", "attacks:{}"):
        command += ["--text", option]
    _, megabytes, status, output = timed_command(command)
    if status:
        raise SystemExit(f"training failed:\n{output}")
    return megabytes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        once, tenfold = (peak_megabytes(Path(scratch), copies) for copies in (1, 10))
    print(f"peak memory: {once:.0f} MB once, {tenfold:.0f} MB tenfold, ratio {tenfold / once:.2f}")
