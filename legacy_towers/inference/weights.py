"""An `Inference` with weights: those of a checkpoint, or of a run in progress."""

from ..checkpoints import matching
from ..checkpoints.read import Tensors
from .description import Inference
from .graph import Net
from .model import Interface, SessionModel, new_session


class DescribedModel(SessionModel):
    """A model whose description is at hand, so that it can be evaluated and exported. It starts without weights."""

    def __init__(self, inference: Inference, net: Net | None = None) -> None:
        self.inference = inference
        net = net or Net(inference)
        self.net = net
        self.session = new_session(net.graph)
        interface = interface_of(inference, net)
        super().__init__(interface, self.session, net.inputs, net.outputs, net.rgb, net.preprocessed)
        self.session.run(net.table_initializers)

    def assign(self, weights: Tensors) -> None:
        matching.assign(self.session, self.net.variables, weights)

    def weights(self) -> Tensors:
        return self.session.run(self.net.variables)


def interface_of(inference: Inference, net: Net) -> Interface:
    return Interface(
        outputs=sorted(net.outputs),
        classes=list(inference.classes),
        batch_size=inference.batch_size,
        takes_images=inference.preprocess is not None,
        exif_orientation=inference.exif_orientation,
    )
