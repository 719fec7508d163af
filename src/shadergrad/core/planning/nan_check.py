"""The option `check_nan`. It is built into a call's plan, so it costs nothing when it is off."""

from collections.abc import Callable

import numpy as np

from shadergrad.core.dtypes import HostArray, is_inexact
from shadergrad.core.graph.nodes import Node
from shadergrad.core.runtime.storage import Storage


def _values(node: Node, storage: Storage) -> HostArray:
    """Without keeping a host copy, which would change what is forwarded next."""
    return storage.download(node.spec, node.device) if storage.host is None else storage.host


def _holds_nan(node: Node, storage: Storage) -> bool:
    return is_inexact(node.spec.dtype) and bool(np.isnan(_values(node, storage)).any())


def with_nan_check(run: Callable[[list[Storage]], Storage], node: Node) -> Callable[[list[Storage]], Storage]:
    """`run`, which computes `node`, made to raise when its result has a NaN and its inputs have none."""

    def checked(inputs: list[Storage]) -> Storage:
        result = run(inputs)
        if _holds_nan(node, result) and not any(map(_holds_nan, node.inputs, inputs)):
            found = np.argwhere(np.isnan(_values(node, result)).reshape(node.spec.shape))
            raise FloatingPointError(
                f"{getattr(node.attrs, 'name', node.primitive)}: made {len(found):,} NaN in {node.spec}, the first at "
                f"{found[0].tolist()}, from ({', '.join(str(child.spec) for child in node.inputs)}) with none"
            )
        return result

    return checked
