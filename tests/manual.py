"""Reads the code blocks of a Markdown page, runs its commands as they are written, and checks the output that it shows.

A `text` block directly after an `sh` block is what those commands print, on both streams. In it, `...` stands for any
part of a line, and a line of only `...` for any number of lines.

    page = Page("docs/tutorial.md")
    Shell().follow(page.section("Export"), varying=[r"loss [\\d.]+"])
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from processes import PATIENCE, ROOT, Process

_HEADING_OR_BLOCK = re.compile(
    r"^(?P<level>#+) (?P<title>[^\n]*)|^```(?P<language>\w*)\n(?P<text>.*?)^```$", re.MULTILINE | re.DOTALL
)
_NEEDS_A_SHELL = re.compile(r"[|&;<>$`*?~(#]")


class Block(NamedTuple):
    language: str
    text: str
    headings: tuple[str, ...]  # those that it stands under, from the page's title down
    shown: str | None = None  # the `text` block that follows it directly

    @property
    def commands(self):
        """Its lines, less blank ones and comments. One that ends in a backslash is joined to the next."""
        lines = map(str.strip, self.text.replace("\\\n", "").splitlines())
        return [line for line in lines if line and not line.startswith("#")]


class Page:
    """`path` starts at the repository's root."""

    def __init__(self, path):
        self.blocks = []
        text = (ROOT / path).read_text(encoding="utf-8")
        headings = {}
        previous = None
        for found in _HEADING_OR_BLOCK.finditer(text):
            if found["level"]:
                level = len(found["level"])
                headings = {above: title for above, title in headings.items() if above < level} | {
                    level: found["title"]
                }
            elif found["language"] == "text" and _follows_code(found, previous):
                self.blocks[-1] = self.blocks[-1]._replace(shown=found["text"])
            else:
                self.blocks.append(Block(found["language"], found["text"], tuple(headings.values())))
            previous = found

    def section(self, heading, language=None):
        """The blocks under a heading and its subheadings."""
        blocks = [block for block in self.blocks if heading in block.headings and language in (None, block.language)]
        assert blocks, f"there is no block under {heading!r}"
        return blocks


def _follows_code(found, previous):
    is_code = previous and previous["language"] in ("sh", "python")
    return is_code and not found.string[previous.end() : found.start()].strip()


class Shell:
    """Runs commands one after another, and remembers `cd` and `export`.

    Args:
        fork: Start plain `legacy-towers` and `python FILE.py` commands from the process that has imported TensorFlow.
            That saves seconds each, but hides what the import prints. Without it, bash runs every command.
        skip: The starts of commands that are not to be run, such as "pip install".
    """

    def __init__(self, folder=".", *, fork=True, skip=(), env=()):
        self.folder = Path(folder).resolve()
        self._fork = fork
        self._skip = tuple(skip)
        self._env = {"PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]), **dict(env)}

    def follow(self, blocks, *, varying=(), status=lambda block: 0):
        """Runs the `sh` blocks, and checks what they show. `status(block)` is the exit status of its commands."""
        for block in blocks:
            if block.language == "sh":
                printed = "".join(self.run(command, status(block)) for command in block.commands)
                assert_shown(block, printed, varying)

    def python(self, block, *, name="block.py", before="", varying=()):
        """Saves a `python` block as a file, after the code in `before`, and runs it. Returns what it printed."""
        (self.folder / name).write_text(before + block.text, encoding="utf-8")
        printed = self.run(f"python {name}")
        assert_shown(block, printed, varying)
        return printed

    def run(self, command, status=0):
        """Returns what a terminal would show."""
        if command.startswith(self._skip):
            return ""
        words = [] if _NEEDS_A_SHELL.search(command) else shlex.split(command)
        if words[:1] == ["cd"]:
            self.folder = (self.folder / words[1]).resolve(strict=True)
            return ""
        if words[:1] == ["export"]:
            self._env.update(word.split("=", 1) for word in words[1:])
            return ""

        is_script = len(words) > 1 and words[0] == "python" and words[1].endswith(".py")
        if self._fork and (is_script or words[:1] == ["legacy-towers"]):
            process = Process(*words[1:], cwd=self.folder, env=self._env, as_typed=True).join()
            ended_with, printed = process.status, process.out
        else:
            ended_with, printed = self._in_bash(command)
        assert ended_with == status, f"{command}\nended with exit status {ended_with}:\n{printed}"
        return printed

    def _in_bash(self, command):
        env = os.environ | {"PYTHONUNBUFFERED": "1"} | self._env
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        bash = ["bash", "-o", "pipefail", "-c", command]
        ended = subprocess.run(bash, cwd=self.folder, env=env, text=True, timeout=PATIENCE, **streams)
        return ended.returncode, ended.stdout


def assert_shown(block, printed, varying=()):
    if block.shown is not None:
        report = f"{block.text}\nThe page shows:\n{block.shown}\nIt printed:\n{printed}"
        assert matches(block.shown, printed, varying), report


def matches(shown, printed, varying=()):
    """`varying` are regular expressions for what is left out on both sides. Blank lines and indents never count."""

    def steady_lines(text):
        for pattern in varying:
            text = re.sub(pattern, "", text, flags=re.MULTILINE)
        return [" ".join(line.split()) for line in text.splitlines() if line.strip()]

    def as_pattern(line):
        return r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"

    pattern = "".join(map(as_pattern, steady_lines(shown)))
    return bool(re.fullmatch(pattern, "".join(f"{line}\n" for line in steady_lines(printed))))
