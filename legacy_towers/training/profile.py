"""A trace of a few steps, for chrome://tracing or Perfetto."""

import json
from typing import Any

import tensorflow.compat.v1 as tf

from ..console import counted, note
from ..runs.folder import RunFolder

_WARM_UP = 2
_STEPS = 3


class Profile:
    def __init__(self, folder: RunFolder, first_step: int, max_steps: int) -> None:
        self._folder = folder
        self._steps = range(first_step, max_steps)[: _WARM_UP + _STEPS][-_STEPS:]
        self._traces: list[tf.RunMetadata] = []

    def arguments(self, number: int) -> dict[str, Any]:
        """What `Session.run` needs to trace that step, if it is one of ours."""
        if number not in self._steps:
            return {}
        self._traces.append(tf.RunMetadata())
        return {"options": tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), "run_metadata": self._traces[-1]}

    def finish_step(self, number: int) -> None:
        if number != self._steps[-1]:
            return
        events = []
        microseconds = 0
        for trace in self._traces:
            ops = _trace_events(trace)
            microseconds += max(op["ts"] + op["dur"] for op in ops) - min(op["ts"] for op in ops)
            events += ops
        waited = sum(op["dur"] for op in events if op["name"] == "IteratorGetNext")
        path = self._folder.write_profile(json.dumps({"traceEvents": events}))
        note(
            f"profile: {counted(len(self._traces), 'step')} took {microseconds / 1e6:.3f} s and waited "
            f"{waited / 1e6:.3f} s ({waited / microseconds:.1%}) for input; the trace is {path}"
        )


def _trace_events(trace: tf.RunMetadata) -> list[dict[str, Any]]:
    events = []
    for device in trace.step_stats.dev_stats:
        for node in () if device.device.startswith("/host") else device.node_stats:
            op_type = node.timeline_label.partition(" = ")[2].partition("(")[0]
            event = {
                "ph": "X",
                "name": op_type or node.node_name,
                "pid": device.device,
                "tid": node.thread_id,
                "ts": node.all_start_micros,
                "dur": node.all_end_rel_micros,
                "args": {"op": node.node_name},
            }
            events.append(event)
    return events
