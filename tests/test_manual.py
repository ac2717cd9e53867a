"""The reader of the manual's pages notices a command that fails, and output that differs."""

from pathlib import Path

import pytest
from manual import Page, Shell, matches

PAGE = """# Title
## First
```sh
mkdir inner
cd inner
# a comment, not a heading
echo 'print("made in", 0.5, "s")' \\
    > helper.py
```
### Below it
```python
import sys, helper
print("a note", file=sys.stderr)
print("done")
```

```text
made in 0.7 s
a note
done
```
## Second
```sh
false
```
A sentence.
```text
not its output
```
"""


@pytest.mark.parametrize("fork", [True, False])
def test_following_a_page(fork):
    Path("page.md").write_text(PAGE)
    page = Page(Path("page.md").absolute())
    shell = Shell(fork=fork)
    shell.follow(page.section("First"))

    (script,) = page.section("First", "python")
    shell.python(script, varying=[r"0\.\d"])
    with pytest.raises(AssertionError, match="It printed"):
        shell.python(script)
    with pytest.raises(AssertionError, match="exit status 1"):
        shell.follow(page.section("Second"))
    shell.follow(page.section("Second"), status=lambda block: 1)


@pytest.mark.parametrize(
    ("shown", "is_match"),
    [("a b\nc\nd", True), ("a ...\n...\nd", True), ("...\nc\n...", True), ("a b\nd", False), ("a ...\nc", False)],
)
def test_what_dots_stand_for(shown, is_match):
    assert matches(shown, "a  b\nc\nd\n") == is_match
