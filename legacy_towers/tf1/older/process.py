"""The changes to TensorFlow's own classes that other versions need."""

from ..._tf import before_1
from ..restoring import let_savers_read_other_names
from ..versions import Version, is_before_1, pass_version

_LEAKED_REUSE = "Before 1.0, optimizers and moving averages ignored a scope's reuse."


def prepare_for(version: Version) -> None:
    let_savers_read_other_names()
    before_1.make_slots_as_then(is_before_1, f"{_LEAKED_REUSE} {pass_version('0.12')}")
    if version < (1, 0):
        before_1.restore_attributes(is_before_1)
        before_1.truncate_as_then(is_before_1)
        before_1.apply_repeated_rows_as_then(is_before_1)
