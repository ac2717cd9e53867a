"""Reading losses from a table: TensorBoard's CSV, a spreadsheet's, or what `np.savetxt` writes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..console import listing, warn
from ..errors import Failure
from ..inputs.tables import Heading, Line, column_name, find_delimiter, is_comment, split_row
from . import printed
from .series import Curve, Rows, quantity_of

# In order of preference.
_STEP_NAMES = (
    *("global_step", "trainer_global_step", "step", "steps", "train_step", "training_step"),
    *("iter", "iters", "iteration", "iterations", "epoch"),
)
_LOSS_NAME = re.compile(r"^value$|loss(?!_scale)|(^|_)cost($|_)")
_LONGEST_HEADING = 10_000


def find_heading(first_lines: Sequence[Line], tag: str | None) -> Heading | None:
    """The heading, which may stand under a title. None if these lines do not start a table."""
    lines = [(number, line) for number, line in first_lines if len(line) < _LONGEST_HEADING]
    for position, (number, line) in enumerate(lines):
        text = re.sub(r"^ *# *", "", line)
        delimiter = find_delimiter(text)
        titles = split_row(text, delimiter)
        rows = [row for _, row in lines[position + 1 :] if re.search(r"\d", row) and not is_comment(row)]

        # np.savetxt writes its header as a comment, and takes no notice of the delimiter in it.
        if is_comment(line) and rows and delimiter and delimiter not in rows[0]:
            delimiter = find_delimiter(rows[0])

        heading = Heading(titles, delimiter, number)
        has_steps = heading.column(*_STEP_NAMES) is not None or len(titles) == 1
        has_losses = heading.columns_like(_LOSS_NAME) or _tagged_column(heading, tag) is not None
        has_numbers = any(map(printed.plain, titles))
        if has_steps and has_losses and not has_numbers and _fits(heading, rows):
            return heading
    return _implied_heading([line for _, line in lines if not is_comment(line)])


def _fits(heading: Heading, rows: Sequence[str]) -> bool:
    """A sentence in a log can name a step and a loss too, but no row of numbers follows it."""
    step_column = heading.column(*_STEP_NAMES) or 0
    for row in rows[:2]:
        cells = split_row(row, heading.delimiter)
        if heading.delimiter is None and len(cells) != len(heading.titles):
            continue
        if step_column < len(cells) and printed.plain(cells[step_column]):
            return True
    return False


def _implied_heading(rows: Sequence[str]) -> Heading | None:
    """Bare numbers are losses, or steps and losses. Whole numbers alone are more likely labels."""
    if not rows:
        return None
    delimiter = find_delimiter(rows[0])
    table = [split_row(row, delimiter) for row in rows]
    width = len(table[0])
    is_numeric = all(len(cells) == width and all(map(printed.plain, cells)) for cells in table)
    is_whole = all(cells[-1].lstrip("-").isdigit() for cells in table if cells)
    if not is_numeric or width > 2 or is_whole:
        return None
    return Heading(["step", "loss"][-width:], delimiter)


def read_table(heading: Heading, lines: Iterable[Line], path: Path, tag: str | None) -> Curve:
    tagged_column = _tagged_column(heading, tag)
    loss_column = _only_loss_column(heading, path, tag) if tagged_column is None else tagged_column
    step_column = heading.column(*_STEP_NAMES)
    if step_column is not None and heading.names[step_column] == "epoch":
        warn(f"{path} has no step column, so its epochs are taken as steps.")

    # Keep only the columns that matter.
    wanted = {
        "loss": loss_column,
        "step": step_column,
        "time": heading.column("wall_time"),
        "epoch": heading.column("epoch"),
    }
    present = {name: column for name, column in wanted.items() if column is not None}
    columns: dict[str, list[str]] = {name: [] for name in present}
    line_numbers = []
    for number, cells in _rows_with_loss(heading, lines, loss_column, path):
        line_numbers.append(number)
        for name, column in present.items():
            columns[name].append(cells[column])
    if not line_numbers:
        raise Failure(f"{path} has no values under {heading.titles[loss_column]}.")

    rows = _parse(columns, line_numbers, path)
    _refuse_steps_within_epochs(rows.steps, _optional_numbers(columns.get("epoch")), path)
    series = rows.in_step_order(path, _optional_numbers(columns.get("time")))

    # TensorBoard puts the tag in the file's name.
    quantity = quantity_of(f"{heading.titles[loss_column]} {path.name}")
    tags = [title for column, title in enumerate(heading.titles) if title and column != step_column]
    return Curve(str(path), {quantity: series}, has_tag=tagged_column is not None, tags=tags, is_table=True)


def _tagged_column(heading: Heading, tag: str | None) -> int | None:
    if not tag:
        return None
    if tag in heading.titles:
        return heading.titles.index(tag)
    return heading.column(column_name(tag))


def _only_loss_column(heading: Heading, path: Path, tag: str | None) -> int:
    candidates = heading.columns_like(_LOSS_NAME)
    names = heading.names
    plainly_named = [column for column in candidates if names[column] in ("value", "loss")]
    if len(candidates) == 1:
        return candidates[0]
    if len(plainly_named) == 1 and not tag:
        return plainly_named[0]

    problem = f"has no column {tag}" if tag else "has several loss columns"
    titles = listing((heading.titles[column] for column in candidates), 12)
    raise Failure(f"{path} {problem}. Choose one with --tag: {titles}.")


def _rows_with_loss(
    heading: Heading, lines: Iterable[Line], loss_column: int, path: Path
) -> Iterator[tuple[int, list[str]]]:
    loss_columns = heading.columns_like(_LOSS_NAME)
    for (number, line), cells in heading.rows(lines, partial(_bad_row, path)):
        # A row may be there for another loss. Any other blank may be a NaN, which pandas saves so.
        if cells[loss_column]:
            yield number, cells
        elif not any(cells[column] for column in loss_columns):
            raise _bad_row(path, number, line)


def _parse(columns: dict[str, list[str]], line_numbers: list[int], path: Path) -> Rows:
    loss_cells = columns["loss"]
    step_cells = columns.get("step") or [str(step) for step in range(len(loss_cells))]
    loss_mark = printed.decimal_mark(loss_cells)
    step_mark = printed.step_decimal_mark(step_cells, loss_mark)

    steps = []
    losses = []
    for number, step_cell, loss_cell in zip(line_numbers, step_cells, loss_cells):
        step = float(printed.plain(step_cell, step_mark) or "nan")
        loss = printed.plain(loss_cell, loss_mark)
        if loss is None or not step.is_integer() or abs(step) > 2**53:
            raise _bad_row(path, number, f"{step_cell} and {loss_cell}")
        steps.append(int(step))
        losses.append(loss)

    values = np.array([float(loss) for loss in losses])
    return Rows(np.array(steps), values, printed.rounding(losses))


def _optional_numbers(cells: list[str] | None) -> np.ndarray | None:
    """A column that only helps to order the rows is not worth refusing the file for."""
    if cells is None:
        return None
    mark = printed.decimal_mark(cells)
    numbers = np.array([float(printed.plain(cell, mark) or "nan") for cell in cells])
    return numbers if np.isfinite(numbers).all() else None


def _refuse_steps_within_epochs(steps: np.ndarray, epochs: np.ndarray | None, path: Path) -> None:
    """Each new epoch would pass for a restart, and only the last would be compared."""
    if epochs is not None and np.any((np.diff(steps) < 0) & (np.diff(epochs) > 0)):
        raise Failure(f"{path} counts its steps afresh in each epoch. Add a global_step column.")


def _bad_row(path: Path, number: int, found: str) -> Failure:
    return Failure(f"{path}, line {number}: expected a step and a value, found {found[:80]!r}.")
