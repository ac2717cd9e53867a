"""Whether a file is plainly Python 2, from its text alone. Nothing here runs the file or needs an extra."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_MODULES = {
    *("cPickle", "cStringIO", "StringIO", "Queue", "ConfigParser", "urllib2", "urlparse", "httplib"),
    *("__builtin__", "copy_reg", "SocketServer", "HTMLParser", "Tkinter"),
}
_BUILTINS = {"xrange", "unicode", "basestring", "raw_input", "unichr", "long", "execfile", "reduce"}
_METHODS = {"iteritems", "iterkeys", "itervalues", "has_key"}
_GUARD = re.compile(r"version|PY[23]|NameError|AttributeError")
# The types that were lists in Python 2, as an error's message names them.
_ONCE_A_LIST = re.compile(r"'(dict_(keys|values|items)|range|map|zip)'")

# What the line looks like that Python 3 stops at.
_SYNTAX = {
    "a print statement": r"(^|[:;])\s*print\b\s*([^\s(=.]|\(.*\)\s*[%,.+]|\\$)",
    "an exec statement": r"(^|[:;])\s*exec\s+[^\s(=]",
    "`except Error, name`": r"^\s*except\b[^:]*,\s*[\w.]+\s*:",
    "`raise Error, message`": r"\braise\s+[\w.]+\s*,",
    "a tuple as a parameter": r"\blambda\s*(\w+\s*,\s*)*\(|\bdef\s+\w+\s*\((\s*\w+\s*,)*\s*\(",
    "the operator <>": r"<>",
    "backquotes": r"`.+`",
    "an old integer literal": r"(?<![\w.])(0\d+|\d+[lL]|0[xX][\da-fA-F]+[lL])\b",
    "a ur string": r"\b[uU][rR]['\"]",
}


@dataclass(frozen=True)
class Evidence:
    line: int
    what: str
    certain: bool  # Python 3 cannot even import the file. Otherwise it fails only if that line runs.


def python2_evidence(source: bytes) -> Evidence | None:
    """The strongest sign that this is Python 2. A file that only divides integers gives none."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except TabError as error:
        return Evidence(error.lineno or 1, "tabs mixed with spaces", certain=True)
    except SyntaxError as error:
        return _old_syntax(source, error)
    except ValueError:
        return None

    names = [Evidence(node.lineno, what, certain=False) for node, what in old_names(tree)]
    signs = [*_old_imports(tree), *sorted(names, key=lambda sign: sign.line)]
    return signs[0] if signs else None


def _old_syntax(source: bytes, error: SyntaxError) -> Evidence | None:
    number = error.lineno or 1
    line = b"".join(source.splitlines()[number - 1 : number]).decode("utf-8-sig", "replace")
    for what, pattern in _SYNTAX.items():
        if re.search(pattern, line):
            return Evidence(number, what, certain=True)
    return None


def _old_imports(tree: ast.Module) -> Iterator[Evidence]:
    """Only those at the top level count: one inside `try` or `if` has an alternative."""
    for statement in tree.body:
        modules = []
        if isinstance(statement, ast.Import):
            modules = [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and not statement.level:
            modules = [statement.module or ""]

        for module in _MODULES.intersection(modules):
            yield Evidence(statement.lineno, f"it imports {module}", certain=True)


def old_names(tree: ast.Module) -> Iterator[tuple[ast.expr, str]]:
    """Each use of a builtin or a method that only Python 2 had."""
    bound = {_bound_name(node) for node in ast.walk(tree)}
    for node in _unguarded(tree):
        if isinstance(node, ast.Name) and node.id in _BUILTINS and not bound & {node.id, "*"}:
            yield node, f"it uses {node.id}"

        # `six.iteritems(mapping)` suits both versions.
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            method = node.func.attr
            if method in _METHODS - bound and (not node.args or method == "has_key"):
                yield node, f"it uses {method}()"


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        return node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name
    if isinstance(node, ast.arg):
        return node.arg
    return node.name if isinstance(node, ast.FunctionDef | ast.ClassDef) else None


def _unguarded(tree: ast.Module) -> Iterator[Any]:
    """Every node but those that the file keeps from Python 3, by a version check or by catching the error."""
    waiting: list[ast.AST] = [tree]
    while waiting:
        node = waiting.pop()
        guards: list[ast.expr] = []
        if isinstance(node, ast.If | ast.IfExp):
            guards = [node.test]
        elif isinstance(node, ast.Try):
            guards = [handler.type for handler in node.handlers if handler.type]

        if not any(_GUARD.search(ast.unparse(guard)) for guard in guards):
            yield node
            waiting.extend(ast.iter_child_nodes(node))


def is_python2_error(error: Exception) -> bool:
    """Whether Python 3 has stopped at a name that Python 2 had."""
    name = getattr(error, "name", None)
    if isinstance(error, NameError):
        return name in _BUILTINS
    return name in _METHODS | _MODULES or bool(_ONCE_A_LIST.search(str(error)))
