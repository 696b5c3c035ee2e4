"""Print a pip constraints file that pins each dependency to its minimum in pyproject.toml."""

import tomllib
from itertools import chain
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"

if __name__ == "__main__":
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
        if ">=" in requirement:
            print(requirement.replace(">=", "=="))
