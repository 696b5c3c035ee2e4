"""How long the command takes, from start to exit. Prints a Markdown table."""

import json
import resource
import subprocess
import sys
import tempfile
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


def processor_seconds(arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "ld50.cli", *arguments], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def write_large_report():
    report = json.loads(Path("50.json").read_bytes())
    Path("5000.json").write_text(json.dumps(report | {"findings": report["findings"] * 100}))


if __name__ == "__main__":
    print("| Command | Processor seconds |\n| --- | --- |")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for command in COMMANDS:
            if "5000.json" in command:
                write_large_report()
            seconds = min(processor_seconds(command.split()) for _ in range(RUNS))
            print(f"| `ld50 {command}` | {seconds:.2g} |", flush=True)
