"""Stands in for `python` in a job: python.py SETTINGS [OPTIONS] [SCRIPT | -m MODULE | -c CODE | -] [ARGS]

It is run as a file, because a job may replace PYTHONPATH. It imports little until it knows that it need not restart.
"""

import os
import re
import sys

# These are never old code, and neither is anything that they start.
_TOOLS = re.compile(r"legacy[-_]towers|pip[\d.]*|ensurepip|venv|virtualenv|conda|tensorboard(\.main)?")
# Switches, then perhaps an option that takes a value, as in `-uc CODE` or `-Wignore`.
_OPTION = re.compile(r"-(?P<switches>[^cmWX]*)(?P<letter>[cmWX]?)(?P<value>.*)", re.DOTALL)
# These print something and run nothing, or leave the installed packages out.
_WITHOUT_PROGRAM = set("-?hVS")


def split_options(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Python's own options, and the program: a script, `-`, or `-m` or `-c` and its value; then the arguments."""
    options, words = [], list(arguments)
    while words and words[0] != "-" and (option := _OPTION.fullmatch(words[0])):
        word = words.pop(0)
        if word == "--":
            break
        switches, letter, value = option.groups()
        if word.startswith("--"):
            switches, letter = "-", ""
        if switches:
            options.append(f"-{switches}")

        named = [f"-{letter}", value] if value else [f"-{letter}", *words[:1]]
        if letter and not value:
            del words[:1]
        if letter in ("c", "m"):
            return options, [*named, *words]
        if letter:
            options += named
    return options, words


def _is_for_plain_python(options: list[str], program: list[str]) -> bool:
    if any(option.startswith("-") and _WITHOUT_PROGRAM & set(option[1:]) for option in options):
        return True
    if program in (["-m"], ["-c"]):  # Python says what is missing
        return True
    name = program[1] if program[:1] == ["-m"] else os.path.basename("".join(program[:1]))
    return bool(_TOOLS.fullmatch(name))


def _import_our_package() -> None:
    """The one that this file is in, whatever else is installed."""
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        del sys.path[0]  # this file's folder
    sys.path.insert(0, os.path.normpath(os.path.join(__file__, "../../..")))
    __import__("legacy_towers")
    del sys.path[0]


def _main() -> None:
    launcher, encoded_settings, *arguments = sys.argv
    options, words = split_options(arguments)
    is_plain = _is_for_plain_python(options, words)
    if options and not is_plain:
        os.execv(sys.executable, [sys.executable, *options, launcher, encoded_settings, "--", *words])

    _import_our_package()
    from legacy_towers.launchers import children
    from legacy_towers.launchers.settings import RunSettings

    if is_plain:
        os.execve(sys.executable, [sys.executable, *arguments], children.environment_outside_jobs())
    settings = RunSettings.from_json(encoded_settings)
    children.fix_order_of_sets(settings)

    from legacy_towers.launchers import program

    program.run_as_child(words, settings)


if __name__ == "__main__":
    _main()
