"""A program from `torch.export`, as a function of our tensors."""

import copy
import operator
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np
import torch
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Node

import shadergrad as sg
from shadergrad import Tensor
from shadergrad.core.dtypes import kind_of
from shadergrad.ops.transfer import default_device
from shadergrad.pytorch import decompositions, native
from shadergrad.pytorch.containers import rebuilt
from shadergrad.pytorch.interpreter import Interpreter, entry_of, name_of
from shadergrad.pytorch.native import pytree
from shadergrad.pytorch.strides import make_strides_explicit
from shadergrad.pytorch.values import dtype_of, is_supported, to_numpy

aten: Any = torch.ops.aten


def _detach_what_has_no_gradient(module: GraphModule) -> None:
    """Decomposing inlines each `no_grad` block, which would let our gradients through it."""
    for part in module.modules():
        if not isinstance(part, GraphModule):
            continue
        for node in part.graph.find_nodes(op="call_function", target=torch.ops.higher_order.wrap_with_set_grad_enabled):
            if node.args[0]:
                continue
            for result in list(node.users):
                if isinstance(result.meta.get("val"), torch.Tensor):
                    with part.graph.inserting_after(result):
                        detached = part.graph.call_function(aten.detach.default, (result,))
                    detached.meta.update(result.meta)
                    result.replace_all_uses_with(detached, lambda user, detached=detached: user is not detached)
                    name, result.name = result.name, f"{result.name}_attached"
                    detached.name = name  # the signature may list it as an output
        part.recompile()


def export(module: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any) -> torch.export.ExportedProgram:
    with torch.enable_grad():
        program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes, strict=False)
        _detach_what_has_no_gradient(program.graph_module)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # PyTorch's, about its own code
            return program.run_decompositions(decompositions.for_export())  # type: ignore[no-any-return]


class _Sizes:
    """Checks the sizes of one call against those that the program was exported for."""

    def __init__(self, ranges: Mapping[Any, Any]) -> None:
        self._ranges, self._known = ranges, dict[Any, int]()

    def fit(self, size: int, declared: Any) -> bool:
        expression = declared if isinstance(declared, int) else native.symbol(declared)
        if isinstance(expression, int) or expression.is_number:
            return size == int(expression)
        if self._known.setdefault(expression, size) != size:
            return False
        if (bounds := self._ranges.get(expression)) is None:
            return True
        # As in PyTorch, a lower bound of 2 stands for none: tracing assumes it, to rule out broadcasting.
        return (bounds.lower <= 2 or size >= int(bounds.lower)) and (
            not bounds.upper.is_Integer or size <= int(bounds.upper)
        )


class Exported:
    """`state` are the names of the parameters and buffers that the caller keeps. All other tensors are constants."""

    def __init__(self, program: torch.export.ExportedProgram, state: set[str]) -> None:
        module, signature = program.graph_module, program.graph_signature
        make_strides_explicit(module.graph, of_inputs=True)
        nodes = [node for node in module.graph.nodes if node.op not in ("placeholder", "output")]
        _require_operators(nodes)
        self._results: list[Any] = list(module.graph.output_node().args[0])
        self._interpreter = Interpreter(module, nodes, {x for x in self._results if isinstance(x, Node)})
        self._output_specs, self._ranges = signature.output_specs, program.range_constraints
        self._in_spec, self._out_spec = program.call_spec.in_spec, program.call_spec.out_spec
        self._keywords = list(self._in_spec.child(1).context)
        self._arguments: list[Node] = []
        self._state: dict[Node, str] = {}
        self._constants: dict[Node, Any] = {}
        for node, spec in zip(module.graph.find_nodes(op="placeholder"), signature.input_specs, strict=True):
            if spec.kind is InputKind.USER_INPUT:
                self._arguments.append(node)
            elif spec.target in state:
                self._state[node] = str(spec.target)
            elif node.users:
                self._constants[node] = to_numpy(program.constants[spec.target]).copy()
        if self._interpreter.is_random and "key" in self._keywords:
            raise ValueError("convert: the module draws random numbers, which takes `key=`; pass its own by position")

    def __deepcopy__(self, memo: Any) -> "Exported":
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("a converted module can't be pickled: store its tensors with sg.save, and convert it again")

    def __repr__(self) -> str:
        return "<exported program>"

    def _leaves(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        if kwargs.keys() == set(self._keywords):
            leaves, spec = pytree.tree_flatten((args, {name: kwargs[name] for name in self._keywords}))
            if spec == self._in_spec:
                return list(leaves)
        raise TypeError(
            f"the module was converted for {self._in_spec.child(0).num_children} positional argument(s) and the "
            f"keywords {self._keywords}, nested as in the examples; it got {len(args)} and {list(kwargs)}"
        )

    def _checked(self, node: Node, given: Any, sizes: _Sizes) -> Any:
        example = node.meta.get("val")
        if not isinstance(example, torch.Tensor):
            if not (sizes.fit(given, example) if isinstance(example, torch.SymInt) else _is_same(given, example)):
                raise ValueError(f"the module was converted for {node.name}={example!r}, not {given!r}")
            return given
        dtype = dtype_of(example.dtype)
        x = sg.asarray(given, dtype=dtype if getattr(given, "dtype", None) == dtype else None)
        if kind_of(x.dtype).replace("u", "i") != kind_of(dtype).replace("u", "i"):
            raise TypeError(f"the module was converted for {node.name} of type {dtype}, not {x.dtype}")
        if x.ndim != example.ndim or not all(map(sizes.fit, x.shape, example.shape)):
            raise ValueError(
                f"the module was converted for {node.name} of shape {tuple(example.shape)}, not {x.shape}; "
                "convert's dynamic_shapes says which sizes may vary, and how far"
            )
        return x.astype(dtype, copy=False)

    def __call__(self, tensor_at: Callable[[str], Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        key = None if "key" in self._keywords else kwargs.pop("key", None)
        if self._interpreter.is_random and key is None:
            raise ValueError("the module draws random numbers: pass key= from sg.random, and a new one for each step")
        given, sizes = dict(zip(self._arguments, self._leaves(args, kwargs), strict=True)), _Sizes(self._ranges)
        inputs = {node: tensor_at(name) for node, name in self._state.items()}
        devices = (x.device for x in (*given.values(), *inputs.values()) if isinstance(x, Tensor))
        with sg.options(device=next(devices, None) or default_device()):
            inputs |= {node: self._checked(node, x, sizes) for node, x in given.items()}
            inputs |= {node: sg.asarray(array, dtype=array.dtype) for node, array in self._constants.items()}
            values = self._interpreter.run(inputs.items(), key)
        results = [copy.copy(values[x]) if isinstance(x, Node) else x for x in self._results]
        by_name, returned = {node.name: x for node, x in given.items()}, []
        for spec, x in zip(self._output_specs, results, strict=True):
            if spec.kind is OutputKind.USER_OUTPUT:
                returned.append(x)
            elif spec.kind is not OutputKind.USER_INPUT_MUTATION:
                tensor_at(str(spec.target))[...] = sg.stop_gradient(x)
            elif isinstance(target := by_name[str(spec.target)], Tensor):
                target[...] = x
        return rebuilt(self._out_spec, iter(returned))


def _is_same(given: Any, example: Any) -> bool:
    return not isinstance(given, Tensor | np.ndarray | torch.Tensor) and bool(given == example)


def _require_operators(nodes: list[Node]) -> None:
    missing = set()
    for node in nodes:
        if node.op == "call_function" and node.target is not operator.getitem and entry_of(node) is None:
            values = (other.meta.get("val") for other in (node, *node.all_input_nodes))
            odd = next((x for x in values if isinstance(x, torch.Tensor) and not is_supported(x)), None)
            missing.add(name_of(node) + ("" if odd is None else f" for {odd.dtype} ({odd.layout}, on {odd.device})"))
    if missing:
        raise NotImplementedError(f"convert: shadergrad lacks {', '.join(sorted(missing))}")
