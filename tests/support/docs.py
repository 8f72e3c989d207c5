"""Reading and running the code blocks of the documentation."""

import os
import re
import subprocess
import sys
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]


def read_page(page):
    """Read the file at the path `page`, relative to the repository root."""
    return (REPOSITORY_ROOT / page).read_text(encoding="utf-8")


def read_code_blocks(page, language):
    """Return the contents of the fenced code blocks of `page` that are marked as `language`."""
    return re.findall(rf"^```{language}\n(.*?)^```", read_page(page), re.DOTALL | re.MULTILINE)


def run_shell(script):
    """Run `script` in Bash with this interpreter's executables on PATH, and return its stdout."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": search_path}
    process = subprocess.run(
        ["bash", "-ec", script], capture_output=True, text=True, env=environment
    )
    assert process.returncode == 0, process.stderr
    return process.stdout
