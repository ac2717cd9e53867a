"""Parses Python 2's syntax into a Python 3 tree that has the original's line numbers."""

import ast
import logging
import re
from collections.abc import Collection
from functools import cache
from importlib.metadata import distributions
from importlib.util import decode_source
from typing import Any

from ...errors import Failure, require

# Only the fixes for syntax. The others guess at types, which we look at while the program runs.
_FIXES = "print exec except raise ne repr numliterals tuple_params paren metaclass"


def parse(source: bytes, path: str) -> ast.Module:
    return parse_text(text_of(source, path), path)


def text_of(source: bytes, path: str) -> str:
    try:
        return decode_source(source)
    except (SyntaxError, UnicodeDecodeError) as error:
        raise Failure(f"{path} cannot be read as text ({error}). Name its encoding in a `# coding:` line.") from None


def parse_text(text: str, path: str, futures: Collection[str] = ()) -> ast.Module:
    """`futures` are the features that the text has without naming them."""
    converted = _convert(text, path, futures)
    if converted is None:
        # Either it uses Python 3's `print`, or Python names the line that is wrong.
        return ast.parse(text, path)

    lines = _original_lines(converted)
    try:
        tree = ast.parse(str(converted), path)
    except SyntaxError as error:
        line = lines.get(error.lineno or 1, error.lineno)
        raise Failure(f"{path}, line {line}: this Python 2 cannot be run on Python 3 ({error.msg}).") from None

    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            _move(node, lines)
    return tree


@cache
def parser_version() -> str | None:
    return next((found.version for found in distributions(name="fissix")), None)


@cache
def _tool() -> Any:
    fixers = [f"fissix.fixes.fix_{name}" for name in _FIXES.split()]
    try:
        tool = require("fissix.refactor", "tf1").RefactoringTool(fixers)
    except OSError as error:
        problem = f"the parser of Python 2 cannot write to {error.filename} ({error.strerror})"
        raise Failure(f"{problem}. Set XDG_CACHE_HOME to a folder where it can.") from None

    # It would log every file, and each syntax error, through the handlers that the user has set up.
    tool.logger = logging.Logger("fissix", logging.CRITICAL)
    tool.driver.logger = tool.logger
    return tool


def _convert(text: str, path: str, futures: Collection[str]) -> Any:
    """The fixed tree, or None if the text is not Python 2."""
    tool = _tool()
    parser = require("fissix.pgen2.parse", "tf1")
    tokenizer = require("fissix.pgen2.tokenize", "tf1")
    # fissix chooses its grammar by the text's own imports.
    preamble = "from __future__ import print_function\n" if "print_function" in futures else ""
    try:
        tree = tool.refactor_string(f"{preamble}{text}\n", path)
    except (parser.ParseError, tokenizer.TokenError, IndentationError):
        return None

    if preamble:
        tree.children[0].remove()

    _unpack_in_lambdas(tree)
    for leaf in tree.leaves():
        leaf.lineno -= bool(leaf.lineno and preamble)
        leaf.value = _literal(leaf.value, "unicode_literals" in (*futures, *tree.future_features))

        # Python 2 let tabs and spaces mix, with a tab stop every 8 columns.
        leaf.prefix = leaf.prefix.expandtabs(8)
        if leaf.value.isspace():
            leaf.value = leaf.value.expandtabs(8)
    return tree


def _unpack_in_lambdas(tree: Any) -> None:
    """fissix converts a lambda whose only parameter is a tuple. This converts the others.

    `lambda (a, b), c: body` becomes `lambda pair, c: [body for (a, b) in [pair]][0]`.
    """
    symbols = require("fissix.pygram", "tf1").python_symbols
    tuples = [node for node in tree.pre_order() if node.type == symbols.vfpdef]
    for number, parameter in enumerate(tuples):
        if parameter.parent.type != symbols.varargslist:  # nested in another tuple
            continue

        name = f"__old_tuple_{number}__"
        pattern = "".join(leaf.value for leaf in parameter.leaves())
        for leaf in parameter.leaves():
            leaf.value = ""
        next(parameter.leaves()).value = name

        body = list(parameter.parent.parent.children[-1].leaves())
        body[0].prefix = f" [{body[0].prefix}"
        body[-1].value += f" for {pattern} in [{name}]][0]"


def _literal(token: str, unicode_literals: bool) -> str:
    """Respells the string literals that Python 3 would refuse or misread. Other tokens stay."""
    if re.match(r"[uU][rR]['\"]", token):
        return token[1:]
    if re.match(r"[bB]['\"]", token):
        return "".join(
            each if each.isascii() else repr(each.encode("utf-8", "surrogateescape"))[2:-1] for each in token
        )
    if unicode_literals or not token.startswith(("'", '"')):
        return token

    # These escapes meant nothing in a plain string, such as a Windows path.
    token = re.sub(r"\\.", lambda escape: f"\\{escape[0]}" if escape[0][1] in "uUN" else escape[0], token)

    # An escape above 127 was a byte, for which a surrogate stands. `semantics` joins those that spell a character.
    return re.sub(r"\\(x[89a-fA-F][0-9a-fA-F]|[23][0-7]{2}|.)", _byte_escape, token)


def _byte_escape(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return escape[0]
    byte = int(code[1:], 16) if code[0] == "x" else int(code, 8)
    return f"\\udc{byte:x}"


def _original_lines(tree: Any) -> dict[int, int]:
    """For each line of the converted text, the line that it came from. Some fixes add or drop lines."""
    lines: dict[int, int] = {}
    line = 1
    original = 1
    for leaf in tree.leaves():
        line += leaf.prefix.count("\n")
        if leaf.lineno and leaf.value.strip():
            original = leaf.lineno
            lines[line] = original
        else:
            lines.setdefault(line, original)
        line += leaf.value.count("\n")
    return lines


def _move(node: Any, lines: dict[int, int]) -> None:
    node.lineno = lines.get(node.lineno, node.lineno)
    node.end_lineno = node.lineno
    # The columns are the converted text's, so a traceback should underline nothing.
    node.col_offset = -1
    node.end_col_offset = -1
