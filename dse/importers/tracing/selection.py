"""The end of a detector, which picks boxes and so has sizes that depend on the data.

Its nodes are not traced. Each tensor that they read gets one DETECT layer, which costs their work
on the host and hands the values on as an output.
"""

import re
from collections.abc import Hashable, Iterable

from dse.files.errors import InputError
from dse.graph import Op
from dse.importers.tracing.arithmetic import whole
from dse.importers.tracing.tensor import Tensor, Value

# These match the names of ONNX's and TFLite's operators, in lower case and without underscores.
_SELECTING = re.compile("nonmaxsuppression.*|nonzero|compress|unique")
_RELABELLING = re.compile("cast|identity|reshape|flatten|squeeze|unsqueeze|expanddims|shape")
_HEAVY = re.compile("conv|gemm|matmul|fullyconnected|einsum|attention|lstm|gru|rnn|pool|align|grid")


def _plain(kind: str) -> str:
    return kind.lower().replace("_", "")


def starts_selection(kinds: Iterable[str], inputs: list[Value | None]) -> bool:
    """`kinds` are a node's own, and then those in its subgraphs."""
    kind, *inner = map(_plain, kinds)
    if not any(isinstance(x, Tensor) for x in inputs):
        return False
    if any(map(_SELECTING.fullmatch, (kind, *inner))):
        return True
    if kind.startswith(("gather", "scatter")) and isinstance(inputs[1], Tensor):
        return True
    # Sums on the indices of the best boxes must be exact, which the accelerator's are not.
    reads_best = any(isinstance(x, Tensor) and x.source.function == "argtop" for x in inputs)
    return reads_best and not _RELABELLING.fullmatch(kind)


class Selection:
    def __init__(self) -> None:
        # The file's names or numbers for the tensors inside.
        self.results: set[Hashable] = set()
        self.outputs: dict[str, Tensor] = {}

    def add(
        self, kinds: Iterable[str], inputs: Iterable[Value | None], results: Iterable[Hashable]
    ) -> None:
        """Take in a node, given those of its inputs that come from outside."""
        if any(_HEAVY.search(_plain(kind)) for kind in kinds):
            raise InputError(
                "it works on values that are picked at run time, as in a two-stage detector. "
                "Export the parts before and after the picking as separate models."
            )
        self.results.update(results)
        for x in (whole(x) for x in inputs if isinstance(x, Tensor)):
            if x.source.name not in self.outputs:
                layer = x.then(Op.DETECT, function="select").source
                self.outputs[x.source.name] = x.viewing(layer, (1, *x.shape))
