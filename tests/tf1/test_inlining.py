"""Rewritten subscripts and divisions compute what was written, in the order written, wherever they stand."""

import io
import pickle
import random
from collections import Counter, OrderedDict, UserDict
from fractions import Fraction
from textwrap import dedent, indent

import numpy as np
import pytest

from legacy_towers.tf1.python2 import pickles
from legacy_towers.tf1.python2.builtins import NAMES
from legacy_towers.tf1.source import HELPERS, compile_old

PLACES = [
    "result = {}",
    "result = [{} for _ in [0]][0]",
    "result = list({} for _ in [0])[0]",
    "result = next({} for _ in [0])",
    "for _ in [0]:\n    result = {}",
    "result = [each for each in [{}]][0]",
    "result = [each for each in (lambda: [{}])()][0]",
    "result = (lambda default={}: default)()",
    "class Holder:\n    value = [{} for _ in [0]][0]\nresult = Holder.value",
]


@pytest.fixture(autouse=True)
def own_cache(home, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))


def executed(source, python2=False, **names):
    namespace = {**HELPERS, **(NAMES if python2 else {}), "np": np, **names}
    exec(compile_old(dedent(source).encode(), "old.py", python2), namespace)
    return namespace


def in_a_function(statements):
    return f"def main():\n{indent(statements, '    ')}\n    return result\nresult = main()\n"


def expression(generator, depth):
    """As Python 2 would have it, and as Python 3 would."""
    if not depth:
        return (generator.choice(["3", "n", "seen(5)", "seen(n)", "bump()"]),) * 2
    first, second = (expression(generator, generator.randrange(depth)) for _ in range(2))
    shape = generator.choice(["({} / {})", "(seen(table)[{}] + table[{}])", "grid[{}][{}]", "({} + {})"])
    shape = f"({shape} % 7 + 1)"
    return shape.format(first[0], second[0]), shape.replace("/", "//").format(first[1], second[1])


@pytest.mark.parametrize("place", [*PLACES, *map(in_a_function, PLACES)])
def test_random_expressions_give_the_same_value_with_the_same_calls(place):
    start = """
        n, calls, table = 2, [], [4, 1, 6, 2, 7, 3, 5, 1, 2]
        grid = np.arange(81).reshape(9, 9)
        def seen(value):
            calls.append(value)
            return value
        def bump():
            global n
            n = n % 7 + 1
            return n
    """
    generator = random.Random(place)
    for _ in range(6):
        old, new = (dedent(start) + place.format(text) for text in expression(generator, 4))
        expected = {"np": np}
        exec(new, expected)
        found = executed(old, python2=True)
        assert (found["result"], found["calls"]) == (expected["result"], expected["calls"]), old


@pytest.mark.parametrize("place", [*PLACES, *map(in_a_function, PLACES)])
@pytest.mark.parametrize("item", ["grid[pairs]", "(+grid)[pairs]", "grid[pairs[:1] + pairs[1:]]"])
def test_a_list_of_sequences_indexes_the_axes(place, item):
    found = executed(place.format(item), grid=np.arange(9).reshape(3, 3), pairs=[(0, 1), (2, 0)])
    assert found["result"].tolist() == [2, 3]


def test_temporaries_are_not_listed_and_hold_no_array():
    source = """
        class Settings:
            first = [[1]][0][len([])]

        def arguments(rows):
            size = rows[0][len([])] / len(rows)
            return locals()

        def grown(holder):
            holder[0][len([])] = (holder[0] / len(holder))[0]
            holder[0].resize(3)  # refuses if anything else refers to the array
            return holder[0]
    """
    found = executed(source, python2=True)
    assert not [name for name in vars(found["Settings"]) if "old" in name]
    assert found["arguments"]([[7]]) == {"rows": [[7]], "size": 7}
    assert found["grown"]([np.ones(1)]).tolist() == [1, 0, 0]


def test_a_frame_lists_no_temporary():
    source = """
        import inspect
        def arguments(rows):
            size = rows[0][len([])]
            return inspect.getargvalues(inspect.currentframe()).locals
    """
    assert executed(source)["arguments"]([[7]]) == {"rows": [[7]], "size": 7}


@pytest.mark.parametrize("use", ["'a' in File().keys()", "File().has_key('a')", "File().items()", "File().sort()"])
def test_an_unnamed_file_is_closed_at_once(use):
    source = f"""
        closed = []
        class File:
            keys = items = has_key = sort = lambda self, *_: []
            __del__ = lambda self: closed.append(True)
        {use}
    """
    assert executed(source, python2=True)["closed"]


def test_recursion_generators_and_threads_share_no_temporary():
    """Each is interrupted after its list has been evaluated, and before its index has."""
    source = """
        from concurrent.futures import ThreadPoolExecutor
        from threading import Barrier

        def nested(n):
            return [n][0 * nested(n - 1)] if n else 0

        def paused(n):
            yield [n][(yield)]

        def sum(items):
            return items

        first, second = paused(1), paused(2)
        next(first), next(second)
        results = [nested(3), first.send(0), second.send(0)]

        lazy = sum([0][len([])] for _ in [0])
        results.append([4][next(lazy)])

        meet = Barrier(2, timeout=60).wait
        with ThreadPoolExecutor(2) as pool:
            results += pool.map(next, [([n][0 * meet()] for n in [each]) for each in (5, 6)])
            results += pool.map(lambda each: [[n][0 * meet()] for n in [each]][0], (7, 8))
    """
    assert executed(source)["results"] == [3, 1, 2, 4, 5, 6, 7, 8]


@pytest.mark.parametrize("left", [7, True, 7.0, np.uint8(7), np.int64(7), np.float32(7), np.array([7]), np.ones(1)])
@pytest.mark.parametrize("right", [2, 2.0, np.int32(2), np.float64(2), np.array([2])])
def test_only_integers_floor(left, right):
    are_integers = all(np.asarray(value).dtype.kind in "biu" for value in (left, right))
    expected = left // right if are_integers else left / right
    found = executed("result = left / right", python2=True, left=left, right=right)["result"]
    assert found == expected and type(found) is type(expected)


def test_a_script_with_a_loop_keeps_its_heading_and_its_scopes():
    source = """
        "Its docstring."
        from __future__ import division
        size: int = 4
        for division in [2]:
            class Settings:
                size = size / division
            double = lambda size: 2 * size
    """
    found = executed(source)
    assert (found["__doc__"], found["size"], found["Settings"].size, found["double"](1)) == ("Its docstring.", 4, 2, 2)


def test_a_loop_uses_the_programs_own_range():
    assert executed("range = lambda n: 'ab'\nresult = [i for i in range(9)]", python2=True)["result"] == ["a", "b"]


def test_round_takes_exact_halves_away_from_zero():
    generator = random.Random(0)
    for _ in range(2000):
        number = generator.choice([generator.randint(-999, 999) / 64, round(generator.uniform(-9, 9), 3)])
        digits = generator.randrange(6)
        # NumPy's integer takes the way through Decimal.
        assert repr(NAMES["round"](number, digits)) == repr(NAMES["round"](number, np.int64(digits)))


@pytest.mark.parametrize("place", [*PLACES[:3], in_a_function(PLACES[0])])
@pytest.mark.parametrize("kind", [dict, Counter, OrderedDict, UserDict])
def test_mappings_give_lists_and_iterators(place, kind):
    text = "[d.keys(), (d or d).items(), d.itervalues().next(), d.has_key('a'), k in d.keys(), [k] not in d.keys()]"
    found = executed(place.format(text), python2=True, d=kind(a=1), k="a")
    assert found["result"] == [["a"], [("a", 1)], 1, True, True, True]


@pytest.mark.parametrize("rare", [0, "\xff", Fraction(1, 3)])
def test_old_pickles_in_one_file_are_read_alike_whichever_unpickler_finishes(rare):
    first = b"(lp0\nS'\\xc3\\xa9'\na"
    last = b"S'\\xff'\n." if rare == "\xff" else pickle.dumps(rare, 0).replace(b"p0\n", b"p9\n")
    file = io.BufferedReader(io.BytesIO(first + last[:-1] + b"a." + b"S'next'\n."))
    assert [pickles.load(file), pickles.load(file)] == [["é", "\udcff" if rare == "\xff" else rare], "next"]
