"""How long the command takes, from start to exit. Prints a Markdown table."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

RUNS = 2
COMMANDS = (
    "audit --help",
    "demo --json 50.json",
    "demo --html page.html",
    "verify 50.json",
    "verify 50.json --no-search",
    "report 50.json",
    "report 50.json --html page.html",
    "report 5000.json --html page.html",
)


def seconds_of(arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "ld50.cli", *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


def write_large_report():
    report = json.loads(Path("50.json").read_bytes())
    Path("5000.json").write_text(json.dumps(report | {"findings": report["findings"] * 100}))


if __name__ == "__main__":
    print("| Command | Seconds |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for command in COMMANDS:
            if "5000.json" in command:
                write_large_report()
            seconds = min(seconds_of(command.split()) for _ in range(RUNS))
            print(f"| `ld50 {command}` | {seconds:.2g} |", flush=True)
