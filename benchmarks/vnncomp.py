"""Decides a folder of VNN-COMP instances, checks the verdicts, and can run Marabou beside them.

    python benchmarks/vnncomp.py acasxu mnistfc
    python benchmarks/vnncomp.py acasxu --sample 24 --marabou

Folders are looked up under DLLOGIC_DATA/vnncomp, and Marabou in the environment DLLOGIC_PEERS.
Each instance is one run of `dllogic verify`, start-up included, as it is for Marabou. With
--in-process the command's entry point is called instead, which leaves the start-up out.
"""

import argparse
import contextlib
import csv
import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

ANSWERS = {"proved": "unsat", "violated": "sat"}


def folder_from(variable):
    if variable not in os.environ:
        sys.exit(f"set {variable}; see this script's --help")
    return Path(os.environ[variable])


def dllogic(network, query, timeout, in_process):
    arguments = ["verify", str(query), "-n", str(network), "--json"]
    arguments += ["--timeout", str(timeout), "--budget", str(timeout)]
    if in_process:
        from dllogic.cli.main import main

        with contextlib.redirect_stdout(io.StringIO()) as captured:
            main(arguments)
        output = captured.getvalue()
    else:
        command = [sys.executable, "-m", "dllogic", *arguments]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
    if not output:
        return "error"
    (report,) = json.loads(output)["properties"].values()
    (verdict,) = report["verdicts"]
    return ANSWERS.get(verdict, "unknown")


def marabou(network, query, timeout):
    command = [folder_from("DLLOGIC_PEERS") / "bin" / "Marabou", network, query, "--verbosity", "0"]
    try:
        output = subprocess.run(command, capture_output=True, text=True, timeout=timeout).stdout
    except subprocess.TimeoutExpired:
        return "unknown"
    return next((line for line in output.splitlines() if line in ANSWERS.values()), "error")


def run_folder(folder, options):
    """Prints each instance and the totals. Returns how many of our answers were wrong or errors."""
    with (folder / "expected.csv").open(newline="", encoding="utf-8") as file:
        instances = list(csv.DictReader(file))
    count = min(options.sample or len(instances), len(instances))
    instances = [instances[index * len(instances) // count] for index in range(count)]
    tools = {"dllogic": lambda *task: dllogic(*task, options.in_process)}
    if options.marabou:
        tools["Marabou"] = marabou
    totals = {name: {"decided": 0, "wrong": 0, "errors": 0, "seconds": 0.0} for name in tools}
    for instance in instances:
        network, query = folder / instance["onnx"], folder / instance["vnnlib"]
        limit, expected = options.timeout or float(instance["timeout_s"]), instance["expected"]
        line = f"{network.stem} {query.stem}: expected {expected}"
        for name, tool in tools.items():
            started = time.perf_counter()
            answer = tool(network, query, limit)
            seconds = time.perf_counter() - started
            wrong = answer in ANSWERS.values() and answer != expected
            totals[name]["decided"] += answer == expected and seconds <= limit
            totals[name]["wrong"] += wrong
            totals[name]["errors"] += answer == "error"
            totals[name]["seconds"] += seconds
            line += f"; {name} {answer}{' (WRONG)' * wrong} in {seconds:.2f} s"
        print(line, flush=True)
    for name, total in totals.items():
        print(
            f"{folder.name}, {name}: {total['decided']} of {count} decided in time, "
            f"{total['wrong']} wrong, {total['errors']} errors, {total['seconds']:.1f} s"
        )
    if options.marabou:
        ratio = totals["Marabou"]["seconds"] / totals["dllogic"]["seconds"]
        print(f"{folder.name}: Marabou takes {ratio:.1f} times as long")
    return totals["dllogic"]["wrong"] + totals["dllogic"]["errors"]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="*", help="names or paths (default: all)")
    parser.add_argument("--sample", type=int, help="this many evenly spaced instances of each")
    parser.add_argument("--timeout", type=float, help="seconds (default: each instance's own)")
    parser.add_argument("--marabou", action="store_true", help="run Marabou on them too")
    parser.add_argument("--in-process", action="store_true", help="leave our start-up out")
    options = parser.parse_args()
    root = folder_from("DLLOGIC_DATA") / "vnncomp"
    folders = [root / name for name in options.folders] or sorted(root.iterdir())
    return 1 if sum(run_folder(folder, options) for folder in folders) else 0


if __name__ == "__main__":
    sys.exit(main())
