"""Follows a tutorial as its reader would: in an empty folder, saving files and typing commands.

The comment above a block says what to do with it:

  <!-- file: NAME -->             saves the block under that name
  <!-- not run: REASON -->        skips it
  (none)                          `sh` must succeed, and `console` must print what it shows
  <!-- numbers vary -->           the same, but any number may differ, as times do
  <!-- output varies: REGEX -->   what it prints, and what it shows, must both match the pattern
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(
    r"^(?:<!-- (?P<kind>[a-z ]+)(?:: (?P<detail>.*))? -->\n)?"
    r"```(?P<language>\w*)\n(?P<code>(?s:.*?))^```",
    re.MULTILINE,
)
COMMAND = re.compile(r"^\$ (.*)\n", re.MULTILINE)


def run(script, folder):
    """Runs with the variables that the C tutorial gives for a checkout, and with this Python."""
    build = str(ROOT / "build")
    variables = os.environ | {
        "PATH": f"{build}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "python"),
        "CPATH": str(ROOT / "include"),
        "LIBRARY_PATH": build,
        "LD_LIBRARY_PATH": build,
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], cwd=folder, env=variables, **pipes
    )


def rounded(text):
    """The last digits may depend on the processor."""
    return re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.9g}", text)


def without_numbers(text):
    return re.sub(r"-?\d[\d.]*", " N ", text).split()


def follow_block(block, folder):
    kind, detail, code = block["kind"], block["detail"], block["code"]
    if kind == "file":
        Path(folder, detail).write_text(code)
    elif block["language"] == "sh":
        done = run(code, folder)
        assert not done.returncode, f"exit {done.returncode}: {done.stdout}"
    else:
        assert block["language"] == "console", "a block needs a comment that says what it is for"
        shown = COMMAND.sub("", code)
        printed = "".join(run(command, folder).stdout for command in COMMAND.findall(code))
        if kind == "output varies":
            assert re.search(detail, shown), "what it shows does not match its own pattern"
            agrees = re.search(detail, printed)
        else:
            simplify = {None: rounded, "numbers vary": without_numbers}[kind]
            agrees = simplify(printed) == simplify(shown)
        assert agrees, f"it prints\n{printed}"


def follow(page, folder):
    text = page.read_text()
    blocks = [block for block in BLOCK.finditer(text) if block["kind"] != "not run"]
    assert blocks, f"{page} has no samples"
    for block in blocks:
        try:
            follow_block(block, folder)
        except Exception as error:
            line = text.count("\n", 0, block.start("code")) + 1
            error.add_note(f"in the sample at {page}:{line}; see {__file__}")
            raise
