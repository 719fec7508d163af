"""A plan as text, for people to read."""

from collections import Counter
from typing import Any

from shadergrad.core.graph.nodes import Graph, Node
from shadergrad.core.graph.primitive import Fused, Output
from shadergrad.core.planning.plan import Plan
from shadergrad.core.planning.ranges import SizedPlan
from shadergrad.primitives.elementwise import Formula
from shadergrad.primitives.projections import Projections


def _operation(primitive: object, attrs: Any, operands: list[str]) -> str:
    if isinstance(attrs, Fused):
        head = _operation(attrs.primitive, attrs.attrs, operands[: attrs.arity])
        others = operands[attrs.arity :]
        if isinstance(attrs.attrs, Projections) and attrs.attrs.partner is not None:
            others.insert(attrs.attrs.partner, "_partner")
        return f"{head} -> {_operation(primitive, attrs.formula, ['_', *others])}"
    if isinstance(attrs, Output):
        return f"{operands[0]}[{attrs.place}]"
    if isinstance(attrs, Formula):
        return _formula(attrs, operands)
    return f"{primitive}({', '.join(operands if attrs is None else [*operands, str(attrs)])})"


def _formula(formula: Formula, operands: list[str]) -> str:
    """As one expression. A term that is used twice is named, since writing it out could double the text each time."""
    uses = Counter(arg for term in formula.terms if term.op not in ("input", "constant") for arg in term.args)
    texts, named = list[str](), list[str]()
    for position, term in enumerate(formula.terms):
        if term.op in ("input", "constant"):
            texts.append(operands[term.args[0]] if term.op == "input" else str(formula.constant(term)))
            continue
        text = f"{term.dtype if term.op == 'cast' else term.op}({', '.join(texts[arg] for arg in term.args)})"
        if uses[position] > 1:
            named.append(f"t{len(named)} = {text}")
            text = f"t{len(named) - 1}"
        texts.append(text)
    return texts[-1] + (f" where {', '.join(named)}" if named else "")


def graph_text(graph: Graph) -> str:
    names: dict[Node, str] = {}
    lines = []
    for node in dict.fromkeys([*graph.inputs, *graph.nodes()]):
        names[node] = f"%{len(names)}"
        if node.primitive is None:
            text = "input" if node.stored is None else "constant"
        else:
            text = _operation(node.primitive, node.attrs, [names[child] for child in node.inputs])
            text += "  # computed once" if node.is_constant else ""
        lines.append(f"{names[node]}: {', '.join(map(str, node.output_specs))} = {text}")
    return "\n".join([*lines, f"return {', '.join(names[node] for node in graph.outputs)}"])


def shader_texts(plan: Plan | SizedPlan) -> dict[str, str]:
    """Each program of a replay, by kernel name. A kernel's further variants are `name#2` and so on."""
    if (runtime := plan.device._runtime) is None:
        return {}
    texts, seen = {}, Counter[str]()
    for program, name in {launch.program: launch.name for launch in plan.launches}.items():
        seen[name] += 1
        texts[name if seen[name] == 1 else f"{name}#{seen[name]}"] = runtime.backend.source(program)
    return texts
