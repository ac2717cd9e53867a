"""What holds for every page: its links lead somewhere, and its code fits today's commands and API."""

import ast
import inspect
import re
import shlex
import subprocess
from functools import cache
from importlib.metadata import metadata
from itertools import takewhile

import pytest
import yaml
from manual import Page
from package_source import modules
from processes import ROOT, run

import legacy_towers as lt
from legacy_towers.commands.usage import SUBCOMMANDS
from legacy_towers.recipes import MODELS

PAGES = [path for pattern in ("README.md", "docs/*.md", "models/*/*.md", "data/*.md") for path in ROOT.glob(pattern)]
# These bring flags and a model of their own, and their own tests run them.
RUN_WHOLE = ("tutorial.md", "extending.md")

# It stands for any script of a reader's own that calls `run_script`.
A_PORT = ROOT / "examples/image_folder.py"


def over(pages):
    return pytest.mark.parametrize("page", sorted(pages), ids=lambda path: str(path.relative_to(ROOT)))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{path}#{anchor}"


@cache
def flags_of(*command):
    listing = run(*command, "--help" if command == ("run",) else "--helpfull").out
    return set(re.findall(r"^ +--(?:\[no\])?(\w+)", listing, re.MULTILINE)) | {"help", "flagfile"}


def unknown_flags(command, words):
    names = [word[2:].partition("=")[0] for word in words if word.startswith("--")]
    return [f"--{name}" for name in names if not {name, name.removeprefix("no")} & flags_of(*command)]


def faults_in_command(line):
    """The targets, extras, subcommands, scripts and flags that a command line names and we do not have."""
    words = shlex.split(line, comments=True)
    while words and words[0] not in ("make", "pip", "legacy-towers", "python"):
        del words[0]

    match words:
        case ["make", target, *_]:
            return [] if re.search(f"^{target}:", (ROOT / "Makefile").read_text(), re.MULTILINE) else [target]
        case ["pip", "install", *_]:
            extras = ",".join(re.findall(r"\[(.*?)\]", line)).split(",")
            return sorted(set(extras) - {"", *metadata("legacy-towers").get_all("Provides-Extra")})
        case ["legacy-towers", subcommand, *_] if subcommand not in SUBCOMMANDS:
            return [subcommand]
        case ["legacy-towers", "run", *rest]:
            return unknown_flags(["run"], takewhile(lambda word: word.startswith("--"), rest))
        case ["legacy-towers", subcommand, model, *rest] if model in (*MODELS, "graph"):
            return unknown_flags([subcommand, model], rest)
        case ["legacy-towers", subcommand, *rest]:
            return unknown_flags([subcommand], rest)
        case ["python", script, *rest] if script.startswith(("models/", "examples/", "data/", "docs/", "tools/")):
            return faults_in_script(ROOT / script, rest)
        case ["python", script, *rest] if script.endswith(".py"):
            name = script.replace("_towers", "")
            is_drop_in = "_towers" in script or script.startswith("captcha_")
            drop_ins = [*ROOT.glob(f"models/*/{name}"), *ROOT.glob(f"data/{name}")] if is_drop_in else []
            return faults_in_script(drop_ins[0] if drop_ins else A_PORT, rest)
    return []


def faults_in_script(script, words):
    if not script.exists():
        return [script.name]
    subcommand = [word for word in words[:1] if word in SUBCOMMANDS]
    files = [word.partition("=")[2] for word in words if word.startswith("--flagfile=models/")]
    return unknown_flags([script, *subcommand], words) + [file for file in files if not (ROOT / file).exists()]


def faults_in_python(code):
    """The names of ours that code uses and we do not export, and its calls that do not fit their signatures."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "lt" and node.attr not in lt.__all__:
            yield node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func).removeprefix("lt.") in lt.__all__:
            signature = inspect.signature(getattr(lt, ast.unparse(node.func).removeprefix("lt.")))
            try:
                signature.bind_partial(*node.args, **{keyword.arg: None for keyword in node.keywords if keyword.arg})
            except TypeError as error:
                yield f"{ast.unparse(node.func)}: {error}"


def faults_in(block):
    match block.language:
        case "sh":
            subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
            # A quoted value may span lines.
            commands = block._replace(text=re.sub(r"'[^']*'", "''", block.text)).commands
            return [fault for command in commands for fault in faults_in_command(command)]
        case "dockerfile":
            return [fault for command in block.commands for fault in faults_in_command(command)]
        case "python":
            return list(faults_in_python(block.text))
        case "yaml":
            commands = re.findall(r"command: (\[.*\])", block.text)
            assert all("kind" in document for document in yaml.safe_load_all(block.text))
            return [fault for command in commands for fault in faults_in_command(shlex.join(yaml.safe_load(command)))]
        case "text" | "diff":
            return []
    return [f"a block in the language {block.language!r}, which nothing checks"]


@over(PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    assert list(broken_links(page)) == []


@over(page for page in PAGES if page.name not in RUN_WHOLE)
def test_code_blocks_fit_the_commands_and_the_api(page):
    assert {block.text: faults for block in Page(page).blocks if (faults := faults_in(block))} == {}


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_common_errors_are_worded_as_the_code_words_them():
    nodes = [node for _, tree, _ in modules() for node in ast.walk(tree)]
    source = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    messages = re.findall(r"^### `(.*)`$", prose(ROOT / "docs/errors.md"), re.MULTILINE)
    parts = [part.strip() for message in messages for part in message.split("...")]
    assert len(messages) > 20 and [part for part in parts if part not in source] == []


def test_the_checks_find_mistakes(home):
    lines = ["make dem", 'pip install ".[tf2]"', "legacy-towers run --python4 a.py --own", "python a.py --max_step=1"]
    assert [faults_in_command(line) for line in lines] == [["dem"], ["tf2"], ["--python4"], ["--max_step"]]
    assert len(list(faults_in_python("lt.Trainer, lt.array_inputs(x, batchsize=2)"))) == 2

    page = home / "page.md"
    page.write_text("# A `b`: c\n[1](#a-b-c) [2](#d) [3](absent.md)")
    assert list(broken_links(page)) == ["#d", "absent.md#"]
