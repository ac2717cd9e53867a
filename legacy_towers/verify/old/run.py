"""An old run folder: its graph, and its checkpoint."""

from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from ...checkpoints import find
from ...checkpoints.meta import SavedGraph, meta_file
from ...checkpoints.read import Checkpoint, Tensors, read, read_first_whole
from ...console import listing
from ...errors import Failure
from ...graph.editor import Editor, VariableAccess
from ..verdict import Undecided


class OldRun(SavedGraph):
    """A graph with a checkpoint of it. `earlier` are the checkpoints before that one, newest first."""

    def __init__(self, file: Path, checkpoint: Checkpoint, earlier: Sequence[Path] = ()) -> None:
        super().__init__(file, checkpoint)
        self._earlier = earlier

    @staticmethod
    def newest(path: Path) -> "OldRun":
        """The newest checkpoint that has a .meta file."""
        candidates = _with_graphs(path)
        try:
            checkpoint = read_first_whole(list(candidates))
            earlier = list(dropwhile(checkpoint.path.__ne__, candidates))[1:]
            return OldRun(candidates[checkpoint.path], checkpoint, earlier)
        except Failure as failure:
            raise Undecided(str(failure)) from None

    def earlier_values(self) -> Tensors:
        """What the checkpoint before this one holds, if there is one."""
        try:
            return self.values_in(read(self._earlier[0])) if self._earlier else {}
        except Failure:
            return {}

    def initial_values(self, variables: list[str]) -> Tensors:
        """What the old initialisers give, in a program whose other variables have been restored."""
        if not variables:
            return {}
        nodes = self.nodes
        lacking = [name for name in variables if self.initializer_of(name) not in self.writers]
        if lacking:
            raise Undecided(f"The checkpoint lacks {listing(lacking)}, for which the old graph has no initial value.")

        editor = Editor(nodes)
        initializers = [self.initializer_of(name) for name in nodes.in_order(variables)]
        read_by_them = nodes.ancestors(initializers).intersection(self.variables) - set(variables)
        restored = VariableAccess(editor, nodes, [name for name in read_by_them if name in self.stored])
        wanted = VariableAccess(editor, nodes, variables)
        with editor.session([*initializers, *restored.nodes, *wanted.nodes]) as session:
            restored.load(session, self.stored)

            # One that starts from another's initial value must run after it.
            values = [tensor for name in initializers for tensor in nodes.inputs[name][1:]]
            if nodes.ancestors(values).intersection(variables):
                for initializer in initializers:
                    session.run(initializer)
            else:
                session.run(initializers)
            return wanted.read(session)


def _with_graphs(path: Path) -> dict[Path, Path]:
    """The checkpoints that have a .meta file, newest first, each with that file."""
    try:
        candidates = find.candidates(path)
    except Failure as failure:
        raise Undecided(f"--verify: {failure}") from None
    with_graphs = {checkpoint: file for checkpoint in candidates if (file := meta_file(checkpoint))}
    if not with_graphs:
        raise Undecided(
            f"There is no {candidates[0]}.meta. The old Saver wrote that file, which holds the old graph, beside "
            "each checkpoint; legacy_towers writes none. Copy it here, or name a folder that the old script wrote."
        )
    return with_graphs
