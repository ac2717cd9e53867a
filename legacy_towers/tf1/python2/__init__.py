"""Python 2 on Python 3, in memory: its syntax, arithmetic, builtins and library."""
