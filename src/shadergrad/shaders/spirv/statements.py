"""Writing functions: statements as SPIR-V's structured control flow."""

from shadergrad.shaders.language.tree import (
    Assign,
    Block,
    Body,
    Declare,
    Evaluate,
    Function,
    Global,
    If,
    Leave,
    Loop,
    Program,
    Switch,
)
from shadergrad.shaders.language.types import VOID
from shadergrad.shaders.spirv import codes
from shadergrad.shaders.spirv.expressions import Expressions
from shadergrad.shaders.spirv.module import Module, instruction

_INPUTS = {
    "workgroup_id": codes.BuiltInWorkgroupId,
    "local_invocation_id": codes.BuiltInLocalInvocationId,
    "local_invocation_index": codes.BuiltInLocalInvocationIndex,
    "global_invocation_id": codes.BuiltInGlobalInvocationId,
    "num_workgroups": codes.BuiltInNumWorkgroups,
}


class _Statements(Expressions):
    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self._exits: dict[str, list[int]] = {"break": [], "continue": []}

    def body(self, statements: Body) -> None:
        for statement in statements:
            if not self.is_open:
                return
            if isinstance(statement, Assign):
                self._assign(statement)
            elif isinstance(statement, Declare):
                symbol, made = statement.symbol, self.value(statement.value)
                self.ids[symbol] = self.variable(symbol.type) if symbol.space else made
                if symbol.space:
                    self.do(codes.OpStore, self.ids[symbol], made)
            elif isinstance(statement, Leave):
                self._leave(statement)
            elif isinstance(statement, If):
                self._if(statement)
            elif isinstance(statement, Block):
                self.body(statement.body)
            elif isinstance(statement, Evaluate):
                self.value(statement.value)
            elif isinstance(statement, Loop):
                self._loop(statement)
            else:
                self._switch(statement)

    def _assign(self, statement: Assign) -> None:
        target, value = statement
        access = self.access(target.space, codes.MemoryAccessMakePointerAvailable)
        self.do(codes.OpStore, self.pointer(target), self.value(value), *access)

    def _leave(self, statement: Leave) -> None:
        if statement.keyword != "return":
            self.branch(self._exits[statement.keyword][-1])
        elif statement.value:
            self.end(codes.OpReturnValue, self.value(statement.value))
        else:
            self.end(codes.OpReturn)

    def _if(self, statement: If) -> None:
        merges = []
        for position, (condition, body) in enumerate(statement.branches, 1):
            merges.append(merge := self.module.new_id())
            has_more = statement.otherwise or position < len(statement.branches)
            otherwise = self.module.new_id() if has_more else merge
            self.start_if(self.value(condition), merge, otherwise)
            self.body(body)
            if has_more:
                self.branch(merge)
                self.start(otherwise)
        self.body(statement.otherwise)
        for merge in reversed(merges):
            self.merge_at(merge)

    def _loop(self, loop: Loop) -> None:
        header, first, continuing, merge = (self.module.new_id() for _ in range(4))
        self.merge_at(header)
        self.do(codes.OpLoopMerge, merge, continuing, 0)
        self.merge_at(first)
        if loop.condition:
            self.branch_on(self.value(loop.condition), inside := self.module.new_id(), merge)
            self.start(inside)
        self._exits["break"].append(merge)
        self._exits["continue"].append(continuing)
        self.body(loop.body)
        self._exits["break"].pop()
        self._exits["continue"].pop()
        self.branch(continuing)
        self.start(continuing)
        self.body(loop.continuing)
        if loop.break_if and self.is_open:
            self.branch_on(self.value(loop.break_if), merge, header)
        else:
            self.end(codes.OpBranch, header)
        self.merge_at(merge)

    def _switch(self, switch: Switch) -> None:
        selector, merge = self.value(switch.selector), self.module.new_id()
        labels = [self.module.new_id() for _ in switch.cases]
        targets = {value: label for (values, _), label in zip(switch.cases, labels, strict=True) for value in values}
        pairs = [word for value, label in targets.items() if value for word in (value.detail & 0xFFFFFFFF, label)]
        self.targets.update(labels)
        self.do(codes.OpSelectionMerge, merge, 0)
        self.end(codes.OpSwitch, selector, targets[None], *pairs)
        self._exits["break"].append(merge)
        for (_, body), label in zip(switch.cases, labels, strict=True):
            self.start(label)
            self.body(body)
            self.branch(merge)
        self._exits["break"].pop()
        self.merge_at(merge)


def _write_function(module: Module, function: Function, first: Body) -> None:
    writer, (name, _, result, *_) = _Statements(module), function.signature
    made, label = module.new_id(), writer.label
    module.functions[name] = made
    parameter_types, head = [], list[int]()
    if name == "main":
        for parameter, builtin in zip(function.parameters, function.builtins, strict=True):
            source = module.input(_INPUTS[builtin], parameter.type)
            module.ids[parameter] = writer.result(codes.OpLoad, parameter.type, source)
    else:
        for parameter in function.parameters:
            of = parameter.type
            type_id = module.pointer_type(of, codes.StorageClassFunction) if parameter.space else module.types[of]
            parameter_types.append(type_id)
            module.ids[parameter] = module.new_id()
            head += instruction(codes.OpFunctionParameter, type_id, module.ids[parameter])
    writer.body(first + function.body)
    if writer.is_open:
        writer.end(codes.OpReturn if result is VOID else codes.OpUnreachable)
    function_type = module.unique_type(codes.OpTypeFunction, module.types[result], *parameter_types)
    module.code += instruction(codes.OpFunction, module.types[result], made, 0, function_type)
    module.code += (*head, *instruction(codes.OpLabel, label), *writer.variables)
    module.code += writer.code
    module.code += instruction(codes.OpFunctionEnd)


def write_program(module: Module, program: Program) -> int:
    """Gives the id of `main`, which starts by giving private variables their values."""
    first_values: Body = []
    for declaration in program.declarations:
        if isinstance(declaration, Function):
            _write_function(module, declaration, first_values if declaration.signature.name == "main" else [])
        elif isinstance(declaration, Global):
            module.declare(declaration)
            if declaration.value:
                first_values.append(Assign(declaration.variable, declaration.value))
    return module.functions["main"]
