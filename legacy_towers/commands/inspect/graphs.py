"""Describing the net in a saved graph, and listing stored tensors. None of the graph's ops is run."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ...checkpoints.meta import step_tensor
from ...checkpoints.read import Checkpoint
from ...console import counted
from ...errors import Failure
from ...graph.ends import Ends
from ...graph.meta import blaming_the_file
from ...graph.nodes import short_name
from ...inference.old_graph import cutting
from ...inference.old_graph.model import completed, for_inference, stored_weights
from ...inference.old_graph.reading import OldGraph, graph_file_for, graph_in, locate, read_graph
from ...inference.old_graph.settings import GRAPH
from ...inference.report import one_line
from .findings import Caveat, Findings, next_step

_MOST_LISTED = 6


def list_tensors(path: Path) -> Findings:
    file, checkpoint = locate(path)
    tensors = checkpoint.tensors | step_tensor(checkpoint) if checkpoint else stored_weights(path)
    yield f"{checkpoint.path if checkpoint else file}: {counted(len(tensors), 'tensor')}"
    width = max(map(len, tensors), default=0)
    for name, value in sorted(tensors.items()):
        scalar = f" = {value!s}" if value.ndim == 0 and value.dtype.kind in "biuf" else ""
        yield f"  {one_line(name):{width}}  {value.dtype} {list(value.shape)}{scalar}"


def describe_graph_beside(checkpoint: Checkpoint) -> Findings:
    if file := graph_file_for(checkpoint.path):
        yield from _describe(lambda: graph_in(file, checkpoint), checkpoint.path)


def describe_graph_file(path: Path) -> Findings:
    yield from _describe(lambda: read_graph(path), path)


def _describe(read: Callable[[], OldGraph], place: Path) -> Findings:
    """A graph that cannot become a model is a caveat, since its weights are none the worse for that."""
    try:
        old = read()
        with blaming_the_file(old.file):
            yield from _describe_net(old, place)
    except Failure as failure:
        yield Caveat(f"  as it is, its graph cannot be opened as a model: {failure}")
    yield next_step("write its weights alone", "export", GRAPH, "weights.npz", "--format=npz", f"--checkpoint={place}")


def _describe_net(old: OldGraph, place: Path) -> Findings:
    ends = Ends(old.nodes)
    inputs = list(old.inputs.values()) or ends.inputs
    numeric = [tensor for tensor in [*inputs, *ends.inputs] if old.nodes.dtype(tensor).name != "string"]
    outputs = list(old.outputs.values()) or (ends.outputs(inputs[0]) if inputs else [])
    yield f"  the graph in {old.file.name} has {counted(len(old.nodes.types), 'op')}"
    yield from _listed("likely input", old, inputs)
    yield from _listed("likely output", old, outputs)
    if not numeric or not outputs:
        raise Failure(
            "no tensors stand out as a net's input and output. If you know them, name them to `export graph`."
        )

    input_name, output_name = short_name(numeric[0]), short_name(outputs[0])
    flags = [f"--checkpoint={place}", f"--input_tensor={input_name}", f"--output_tensors={output_name}"]
    has_shape = bool(cutting.declared_shape(old.nodes, numeric[0]))
    cut = cutting.cut_out(old, numeric[0], {output_name: outputs[0]}, () if has_shape else (1,))
    cut = for_inference(cut, old, {})
    if cut.changes:
        yield f"  for inference, on a copy of the graph: {'; '.join(cut.changes)}"

    unfed = cutting.unfed(cut)
    yield from _listed("needs a value", old, unfed)
    if unfed:
        flags.append("--feed=" + ",".join(f"{short_name(tensor)}=VALUE" for tensor in unfed))
    else:
        completed(cut, old)
    if not has_shape:
        flags.append("--input_shape=SIZES")
    yield next_step("see its outputs", "predict", GRAPH, "INPUTS", *flags)
    yield next_step("convert it", "export", GRAPH, "model.onnx", "--format=onnx", *flags)
    if _may_be_images(old, numeric[0]):
        yield "  a graph does not record how images were scaled, so give `predict` --pixel_mean and --pixel_std"


def _may_be_images(old: OldGraph, tensor: str) -> bool:
    shape = cutting.declared_shape(old.nodes, tensor) or ()
    return old.nodes.dtype(tensor).is_floating and len(shape) == 4 and bool({shape[1], shape[3]} & {1, 3})


def _listed(title: str, old: OldGraph, tensors: Sequence[str]) -> Findings:
    for tensor in tensors[:_MOST_LISTED]:
        shape = cutting.declared_shape(old.nodes, tensor)
        sizes = "of unknown shape" if shape is None else f"[{', '.join('?' if n is None else str(n) for n in shape)}]"
        yield f"    {title}: {one_line(short_name(tensor))}  {old.nodes.dtype(tensor).name} {sizes}"
    if len(tensors) > _MOST_LISTED:
        yield f"    and {len(tensors) - _MOST_LISTED} more"
