"""From ONNX's messages to a `Graph`: checked against the schemas, sorted, and without dead nodes."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from shadergrad.onnx.files import Origin, read_sparse_tensor, read_tensor
from shadergrad.onnx.graph import Body, Graph, Settings, Step
from shadergrad.onnx.limits import MAX_DEPTH, MAX_NODES
from shadergrad.onnx.narrow import NarrowValues, bits_of
from shadergrad.onnx.native import messages, schemas, whole_package
from shadergrad.onnx.quantized import FOLDED, folded
from shadergrad.onnx.registry import MICROSOFT, OPERATORS, operator
from shadergrad.onnx.values import Constant, UnsupportedError, Value, code_of, constant, is_supported, type_name
from shadergrad.transforms.jit import MAX_TRACES

OLDEST_OPSET = 7

_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
_AS_FLOAT = {"MatMulInteger": "float_integer_product", "ConvInteger": "float_integer_convolution"}
_CONSTANT_DTYPES = {
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_float": np.float32,
    "value_floats": np.float32,
}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(imports: Iterable[messages.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(item.domain): item.version for item in imports}


class _Schema:
    """The parts of an `OpSchema` that each node is checked against, fetched from C++ once."""

    def __init__(self, schema: Any) -> None:
        self.native = schema
        self.attributes = {name: int(item.type) for name, item in schema.attributes.items()}
        self.required = {name for name, item in schema.attributes.items() if item.required}
        self.inputs = range(schema.min_input, schema.max_input + 1)
        self.outputs = range(schema.min_output, schema.max_output + 1)
        self.mandatory = [at for at, item in enumerate(schema.inputs) if item.option.name == "Single"]
        self.is_function = schema.has_function or schema.has_context_dependent_function

    def check(self, node: messages.NodeProto, attributes: Mapping[str, messages.AttributeProto]) -> None:
        inputs = node.input
        if len(inputs) not in self.inputs or len(node.output) not in self.outputs:
            raise ValueError(f"can't have {len(inputs)} inputs and {len(node.output)} outputs")
        for position in self.mandatory:
            if position >= len(inputs) or not inputs[position]:
                raise ValueError(f"its input {self.native.inputs[position].name} is missing")
        if missing := self.required - attributes.keys():
            raise ValueError(f"its attribute {min(missing)} is missing")
        for name, attribute in attributes.items():
            if name not in self.attributes:
                raise ValueError(f"has no attribute {name!r} in this opset")
            if attribute.type != self.attributes[name]:
                raise ValueError(
                    f"its attribute {name} must be {messages.AttributeProto.AttributeType.Name(self.attributes[name])}"
                )


@functools.lru_cache(1024)
def _schema(domain: str, name: str, opset: int) -> _Schema | None:
    if (domain, name) == ("", "LayerNormalization"):  # ONNX Runtime wrote it long before ONNX adopted it
        opset = max(opset, 17)
    try:
        return _Schema(schemas.get_schema(name, opset, domain))
    except (schemas.SchemaError, TypeError):
        return None


def _in_order(steps: Sequence[Step], outputs: Sequence[str], defined: set[str]) -> tuple[list[Step], list[str]]:
    """The steps that `outputs` need, in the file's order where that works, and the names that nothing defines."""
    producers: dict[str, int] = {}
    for index, step in enumerate(steps):
        for name in filter(None, step.outputs):
            if name in producers or name in defined:
                raise ValueError(f"{step.label}: the value {name!r} is defined twice")
            producers[name] = index
    order: list[Step] = []
    finished: dict[int, bool] = {}
    for first in range(len(steps)):
        stack = [first]
        while stack:
            index = stack[-1]
            if index in finished:
                stack.pop()
                if not finished[index]:
                    finished[index] = True
                    order.append(steps[index])
                continue
            finished[index] = False
            for name in steps[index].inputs + steps[index].captures:
                if name in producers:
                    if finished.get(producers[name]) is False:
                        raise ValueError(f"the graph has a cycle: {name!r} depends on itself")
                    stack.append(producers[name])
    needed, kept = dict.fromkeys(outputs), []
    for step in reversed(order):
        if any(name and name in needed for name in step.outputs):
            needed.update(dict.fromkeys(step.inputs + step.captures))
            kept.append(step)
    return kept[::-1], [name for name in needed if name and name not in producers and name not in defined]


def _with_float_products(steps: Sequence[Step]) -> list[Step]:
    """An integer product that is cast to float32 at once may be summed in that type, which has the fast kernels."""
    products = {
        step.outputs[0]: step._replace(operator=OPERATORS[_AS_FLOAT[step.operator.name]])
        for step in steps
        if step.operator.name in _AS_FLOAT and step.outputs
    }
    return [
        products[step.inputs[0]]._replace(outputs=step.outputs)
        if step.operator.name == "Cast"
        and step.inputs[0] in products
        and step.attributes["to"] == messages.TensorProto.FLOAT
        else step
        for step in steps
    ]


class Parser:
    def __init__(
        self, settings: Settings, origin: Origin | None = None, functions: Iterable[messages.FunctionProto] = ()
    ) -> None:
        self.settings, self.origin = settings, origin or Origin()
        self.external_weights: dict[Hashable, Value] = {}
        self.functions = {(_domain(item.domain), item.name, item.overload): item for item in functions}
        self.unsupported: set[str] = set()
        self.nodes = self.depth = self.deepest = 0
        self.bodies: dict[Hashable, tuple[Graph, int, int]] = {}  # of functions, with their nodes and their depth
        # Of the function whose body is being parsed.
        self.opsets: Mapping[str, int] = {}
        self.arguments: Mapping[str, messages.AttributeProto] = {}
        self.narrow = NarrowValues({})

    def model(self, model: messages.ModelProto) -> Graph:
        self.opsets = opsets_of(model.opset_import)
        opset, newest = self.opsets.get("", OLDEST_OPSET), schemas.schema_version_map()[""][1]
        if opset > newest:
            raise UnsupportedError(f"the model has opset {opset}, and the installed onnx knows {newest}; upgrade it")
        for value in (*model.graph.input, *model.graph.output):
            if value.type.tensor_type.elem_type:
                self._supports_type(value.type.tensor_type.elem_type)
        return self._complete(self._graph(model.graph, {}))

    def _complete(self, graph: Graph) -> Graph:
        if self.unsupported:
            raise UnsupportedError(f"the model uses what isn't supported: {', '.join(sorted(self.unsupported))}")
        if graph.captures:
            raise ValueError(f"no input, weight or node gives the value {graph.captures[0]!r}")
        return graph

    def _supports_type(self, code: int) -> bool:
        if not is_supported(code):
            self.unsupported.add(f"element type {type_name(code)}")
        return is_supported(code)

    def _tensor(self, proto: Any) -> Any:
        is_sparse = isinstance(proto, messages.SparseTensorProto)
        values = proto.values if is_sparse else proto
        if not self._supports_type(values.data_type):
            return np.zeros(0)
        try:
            return read_sparse_tensor(proto, self.origin) if is_sparse else read_tensor(proto, self.origin)
        except (ValueError, IndexError, MemoryError, FileNotFoundError) as error:
            kind = type(error) if isinstance(error, MemoryError | FileNotFoundError) else ValueError
            raise kind(f"tensor {values.name!r}: {error}") from None

    def _weight(self, proto: messages.TensorProto) -> Value:
        """Tied weights may be written as several names for the same external bytes. They are held once."""
        if proto.data_location != messages.TensorProto.EXTERNAL:
            return constant(self._tensor(proto))
        key = (proto.data_type, tuple(proto.dims), *((entry.key, entry.value) for entry in proto.external_data))
        if key not in self.external_weights:
            self.external_weights[key] = constant(self._tensor(proto))
        return self.external_weights[key]

    def _graph(self, proto: messages.GraphProto, outer: Mapping[str, Value]) -> Graph:
        weights = {item.name: self._weight(item) for item in proto.initializer}
        weights |= {item.values.name: constant(self._tensor(item)) for item in proto.sparse_initializer}
        inputs = [item.name for item in proto.input]
        types = {item.name: item.type.tensor_type.elem_type for item in proto.input}
        types |= {item.name: item.data_type for item in proto.initializer}
        enclosing, self.narrow = self.narrow, NarrowValues(self.narrow.types | types)
        graph = self._body(proto.node, inputs, [item.name for item in proto.output], weights, outer)
        if self.depth and self.narrow.types.keys() & set(graph.outputs):
            self.unsupported.add("a subgraph or function that gives integers of under 8 bits")
        self.narrow = enclosing
        return graph

    def _count(self, nodes: int, levels: int) -> None:
        self.nodes += nodes
        self.deepest = max(self.deepest, self.depth + levels)
        if self.deepest > MAX_DEPTH:
            raise ValueError(f"subgraphs and functions are nested more than {MAX_DEPTH} deep, which is the limit")
        if self.nodes > MAX_NODES:
            raise ValueError(f"the model has more than {MAX_NODES:,} nodes, which is the limit")

    def _body(
        self,
        nodes: Sequence[messages.NodeProto],
        inputs: list[str],
        outputs: list[str],
        constants: dict[str, Value],
        outer: Mapping[str, Value],
    ) -> Graph:
        """`outer` has the constants of enclosing graphs, and `None` for a name that hides one."""
        self._count(len(nodes), 1)
        self.depth += 1
        if len(set(inputs)) < len(inputs) or "" in outputs:
            raise ValueError("a graph has two inputs of one name, or an output with none")
        # A weight that is also an input may be fed, so subgraphs must capture it.
        hidden = dict.fromkeys([*inputs, *(name for node in nodes for name in node.output if name not in constants)])
        own = {name: value for name, value in constants.items() if name not in hidden}
        visible = ChainMap(own, hidden, outer)  # type: ignore[arg-type]
        steps = []
        for node in nodes:
            label = f"{node.op_type} node {node.name or next(iter(node.output), '')!r}"
            try:
                step = self._step(node, label, visible)
            except ValueError as error:
                raise ValueError(f"{label}: {error}") from None
            if isinstance(step, Step):
                steps.append(step)
            elif node.output[0] in constants or node.output[0] in inputs:
                raise ValueError(f"{label}: the value {node.output[0]!r} is defined twice")
            else:
                own[node.output[0]] = constants[node.output[0]] = step
        steps, free = _in_order(_with_float_products(steps), outputs, {*inputs, *constants})
        constants |= {name: outer[name] for name in free if outer.get(name) is not None}
        self.depth -= 1
        return Graph(steps, inputs, outputs, [name for name in free if name not in constants], constants, self.settings)

    def _attributes(self, node: messages.NodeProto) -> dict[str, messages.AttributeProto]:
        found = {}
        for item in node.attribute:
            if not item.ref_attr_name:
                found[item.name] = item
            elif item.ref_attr_name in self.arguments:
                found[item.name] = self.arguments[item.ref_attr_name]
        return found

    def _attribute(self, name: str, item: messages.AttributeProto, scope: Mapping[str, Value]) -> Any:
        match item.type:
            case messages.AttributeProto.INT:
                if name in _TYPE_ATTRIBUTES and item.i:
                    self._supports_type(item.i)
                return item.i
            case messages.AttributeProto.INTS:
                return tuple(item.ints)
            case messages.AttributeProto.FLOAT:
                return item.f
            case messages.AttributeProto.FLOATS:
                return tuple(item.floats)
            case messages.AttributeProto.STRING:
                return item.s.decode(errors="replace")
            case messages.AttributeProto.STRINGS:
                return tuple(text.decode(errors="replace") for text in item.strings)
            case messages.AttributeProto.TENSOR:
                return self._tensor(item.t)
            case messages.AttributeProto.SPARSE_TENSOR:
                return self._tensor(item.sparse_tensor)
            case messages.AttributeProto.GRAPH:
                return self._graph(item.g, scope)
        return None

    def _step(self, node: messages.NodeProto, label: str, scope: Mapping[str, Value]) -> Step | Value:
        """A step, or the value of a Constant or of what only unpacks a quantised weight."""
        domain, name, protos = _domain(node.domain), node.op_type, self._attributes(node)
        full_name, opset = f"{domain}.{name}" if domain else name, self.opsets.get(domain, 0)
        inputs, outputs = _trimmed(node.input), _trimmed(node.output)
        if function := self.functions.get((domain, name, node.overload)):
            body = self._local_function(function, protos, inputs, len(outputs))
            self._follow_narrow("a function", inputs, outputs, {}, {})
            return Step(label, OPERATORS["call"], {"body": body}, inputs, outputs)
        schema = _schema(domain, name, opset)
        if not domain and opset < OLDEST_OPSET:
            # An old model is fine as long as its operators hadn't changed by the oldest opset that is supported.
            current = _schema(domain, name, OLDEST_OPSET)
            if schema and current and schema.native.since_version != current.native.since_version:
                schema, full_name = None, f"{name} of opset {opset} (opsets start at {OLDEST_OPSET})"
        if schema:
            schema.check(node, protos)
        attributes = {key: self._attribute(key, item, scope) for key, item in protos.items()}
        found = None if "." in name else OPERATORS.get(full_name)
        if found and not found.has_schema:
            found.check_signature(inputs, attributes)
        elif not schema:
            found = None
        refused = found.refused(inputs, attributes) if found else []
        if found and not found.has_schema and domain == MICROSOFT and opset > 1:
            refused.append(f"version {opset}")
        self._follow_narrow(name, inputs, outputs, attributes, protos)
        if schema and full_name == "Constant":
            return self._constant(attributes, outputs)
        captures = tuple({name: None for x in attributes.values() if isinstance(x, Graph) for name in x.captures})
        if found and not refused:
            if (value := self._folded(name, inputs, outputs, attributes, scope)) is not None:
                return value
            attributes = {key: value for key, value in attributes.items() if key not in found.only}
            context = {"opset": opset, "outputs": len(outputs), "state": []}
            attributes |= {key: value for key, value in context.items() if key in found.parameters}
            return Step(label, found, attributes, inputs, outputs, captures)
        if schema and schema.is_function and not captures:
            expansion = _Expansion(node, protos, self.opsets, self.settings)
            return Step(label, OPERATORS["expand"], {"expansion": expansion}, inputs, outputs)
        self.unsupported.add(f"{full_name} with {', '.join(sorted(refused))}" if refused else full_name)
        return Step(label, OPERATORS["call"], {}, inputs, outputs, captures)

    def _follow_narrow(
        self,
        name: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        attributes: dict[str, Any],
        protos: Mapping[str, messages.AttributeProto],
    ) -> None:
        value_type = protos["value"].t.data_type if "value" in protos else 0
        if not self.narrow.follow(name, inputs, outputs, attributes, value_type):
            self.unsupported.add(f"{name} with integers of under 8 bits")

    def _folded(
        self,
        name: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        attributes: Mapping[str, Any],
        scope: Mapping[str, Value],
    ) -> Constant | None:
        if name not in FOLDED or len(outputs) != 1 or any(item and scope.get(item) is None for item in inputs):
            return None
        values = [scope[item] if item else None for item in inputs]
        return folded(name, values, attributes, bits_of(self.narrow.types.get(inputs[0], 0)))

    def _constant(self, attributes: Mapping[str, Any], outputs: Sequence[str]) -> Value:
        if len(attributes) != 1 or not outputs:
            raise ValueError("needs exactly one value and one output")
        ((kind, value),) = attributes.items()
        if kind.startswith("value_string"):
            self.unsupported.add("element type string")
            value = 0
        return constant(np.asarray(value, _CONSTANT_DTYPES.get(kind)))

    def _local_function(
        self,
        proto: messages.FunctionProto,
        arguments: Mapping[str, messages.AttributeProto],
        inputs: Sequence[str],
        outputs: int,
    ) -> Graph:
        """Parsed once for equal calls, and counted for each."""
        values = tuple((name, item.SerializeToString()) for name, item in arguments.items())
        key = (proto.domain, proto.name, proto.overload, values, len(inputs), outputs)
        if key in self.bodies:
            self._count(*self.bodies[key][1:])
        else:
            nodes, deepest, self.deepest = self.nodes, self.deepest, 0
            graph = self.function(proto, arguments, inputs, outputs)
            self.bodies[key] = graph, self.nodes - nodes, self.deepest - self.depth
            self.deepest = max(self.deepest, deepest)
        return self.bodies[key][0]

    def function(
        self,
        proto: messages.FunctionProto,
        arguments: Mapping[str, messages.AttributeProto],
        inputs: Sequence[str],
        outputs: int,
    ) -> Graph:
        if len(inputs) > len(proto.input) or outputs > len(proto.output):
            raise ValueError(f"the function takes {len(proto.input)} inputs and gives {len(proto.output)} outputs")
        outside, self.narrow = (self.opsets, self.arguments, self.narrow), NarrowValues({})
        self.opsets = {**self.opsets, **opsets_of(proto.opset_import)}
        self.arguments = {item.name: item for item in proto.attribute_proto} | dict(arguments)
        left_out = dict.fromkeys(proto.input[len(inputs) :])
        graph = self._body(proto.node, list(proto.input[: len(inputs)]), list(proto.output[:outputs]), left_out, {})
        if self.narrow.types.keys() & set(graph.outputs):
            self.unsupported.add("a subgraph or function that gives integers of under 8 bits")
        self.opsets, self.arguments, self.narrow = outside
        if graph.captures:
            raise ValueError(f"nothing in the function gives the value {graph.captures[0]!r}")
        return graph


def _trimmed(names: Iterable[str]) -> tuple[str, ...]:
    """Without the optional inputs or outputs that are left out at the end."""
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)


def _type_proto(value: Value) -> bytes:
    if value is None:
        return b""
    is_sequence = isinstance(value, list)
    if is_sequence and not value:
        return b""
    item = value[0] if is_sequence else value
    helper = whole_package().helper
    proto = helper.make_tensor_type_proto(code_of(item.dtype), item.shape)
    return bytes((helper.make_sequence_type_proto(proto) if is_sequence else proto).SerializeToString())


class _Expansion:
    """An operator that ONNX defines in terms of others. Its body may depend on its inputs' types and shapes."""

    def __init__(
        self,
        node: messages.NodeProto,
        attributes: Mapping[str, messages.AttributeProto],
        opsets: Mapping[str, int],
        settings: Settings,
    ) -> None:
        self.node = messages.NodeProto(op_type=node.op_type, domain=_domain(node.domain))
        self.node.input.extend(_trimmed(node.input))
        self.node.output.extend(_trimmed(node.output))
        for name, item in attributes.items():
            self.node.attribute.append(item)
            self.node.attribute[-1].name = name
        self.opsets, self.settings = opsets, settings
        self.graphs: dict[tuple[bytes, ...], Graph] = {}

    def graph(self, inputs: Sequence[Value]) -> Graph:
        types = tuple(map(_type_proto, inputs))
        graph = self.graphs.get(types)
        if graph is None:
            node, opset = self.node, self.opsets[self.node.domain]
            schema = whole_package().defs.get_schema(node.op_type, opset, node.domain)
            dependent = schema.has_context_dependent_function
            versions = schema.context_dependent_function_opset_versions if dependent else schema.function_opset_versions
            version = max((version for version in versions if version <= opset), default=min(versions))
            if dependent:
                data = schema.get_context_dependent_function_with_opset_version(
                    version, node.SerializeToString(), list(types)
                )
            else:
                data = schema.get_function_with_opset_version(version)
            if not data:
                raise ValueError("ONNX doesn't define it for these inputs and attributes")
            defaults = {name: item.default_value for name, item in schema.attributes.items() if item.default_value.type}
            parser = Parser(self.settings)
            parser.opsets = {**self.opsets, node.domain: version}
            arguments = defaults | {item.name: item for item in node.attribute}
            body = parser.function(messages.FunctionProto.FromString(data), arguments, node.input, len(node.output))
            if len(self.graphs) >= MAX_TRACES:
                self.graphs.clear()
            graph = self.graphs[types] = parser._complete(body)
        return graph


@operator("call", structural=True, splits=True)
def _call(*inputs: Value, body: Body) -> tuple[Value, ...]:
    return tuple(body(*inputs))


@operator("expand", structural=True, splits=True)
def _expand(*inputs: Value, expansion: _Expansion) -> tuple[Value, ...]:
    return tuple(Body(expansion.graph(inputs), {})(*inputs))
