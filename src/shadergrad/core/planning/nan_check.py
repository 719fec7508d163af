"""The option `check_nan`. It is built into a call's plan, so it costs nothing when it is off."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shadergrad.core.dtypes import HostArray, is_inexact
from shadergrad.core.graph.nodes import Node
from shadergrad.core.runtime.device import Device
from shadergrad.core.runtime.storage import Storage
from shadergrad.core.spec import Spec


def _values(spec: Spec, device: Device, storage: Storage) -> HostArray:
    """Without keeping a host copy, which would change what is forwarded next."""
    return storage.download(spec, device) if storage.host is None else storage.host


def with_nan_check(run: Callable[[list[Storage]], Any], node: Node) -> Callable[[list[Storage]], Any]:
    """`run`, which computes `node`, made to raise when a result has a NaN and its inputs have none."""
    specs = [child.spec for child in node.inputs]

    def holds_nan(spec: Spec, storage: Storage) -> bool:
        return is_inexact(spec.dtype) and bool(np.isnan(_values(spec, node.device, storage)).any())

    def checked(inputs: list[Storage]) -> Any:
        result = run(inputs)
        for spec, storage in zip(node.output_specs, result if node.has_several_outputs else [result], strict=True):
            if holds_nan(spec, storage) and not any(map(holds_nan, specs, inputs)):
                found = np.argwhere(np.isnan(_values(spec, node.device, storage)).reshape(spec.shape))
                raise FloatingPointError(
                    f"{getattr(node.attrs, 'name', node.primitive)}: made {len(found):,} NaN in {spec}, the first at "
                    f"{found[0].tolist()}, from ({', '.join(map(str, specs))}) with none"
                )
        return result

    return checked
