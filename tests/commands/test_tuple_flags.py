"""Flags that hold several numbers."""

from dataclasses import dataclass

import pytest

from legacy_towers import ScriptFlags, flag
from legacy_towers.commands.command_line import CommandLine
from legacy_towers.errors import UsageError


@dataclass(frozen=True, kw_only=True)
class Settings(ScriptFlags):
    widths: tuple[int, ...] = flag((8, 16), "Each layer's channels.", at_least=1)
    rates: tuple[float, ...] = flag((), "Each layer's dropout.")


def parse(*arguments):
    return CommandLine(arguments, Settings, usage="").settings(Settings)


def test_items_have_the_declared_type():
    settings = parse("--widths=4, 8", "--rates=1,0.5")
    assert repr((settings.widths, settings.rates)) == "((4, 8), (1.0, 0.5))"
    assert parse().widths == (8, 16)
    assert parse("--widths=").widths == ()


@pytest.mark.parametrize(
    ("typed", "cause"),
    [("--widths=4,1.5", "--widths.*'1.5'"), ("--widths=4,0", "at least 1"), ("--rates=0.5,nan", "a finite number")],
)
def test_a_bad_item_is_refused(typed, cause):
    with pytest.raises(UsageError, match=cause):
        parse(typed)
