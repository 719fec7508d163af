"""The instructions of the function being written, and the blocks that they are in."""

from collections.abc import Callable

from shadergrad.shaders.language.types import Type
from shadergrad.shaders.spirv import codes
from shadergrad.shaders.spirv.module import STANDARD_FUNCTIONS, Module, instruction


class Blocks:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.variables: list[int] = []  # they must open the first block
        self.code: list[int] = []
        self.label = module.new_id()
        self.is_open = True  # the block has no branch yet, and can be reached
        self.targets: set[int] = set()

    def result(self, opcode: int, of: Type, *operands: int) -> int:
        module = self.module
        type_id = module.types[of]
        made = module.last_id = module.last_id + 1
        self.code += ((len(operands) + 3) << 16 | opcode, type_id, made, *operands)
        return made

    def standard(self, function: int, of: Type, *operands: int) -> int:
        return self.result(codes.OpExtInst, of, STANDARD_FUNCTIONS, function, *operands)

    def do(self, opcode: int, *operands: int) -> None:
        self.code += ((len(operands) + 1) << 16 | opcode, *operands)

    def variable(self, of: Type) -> int:
        pointer_type = self.module.pointer_type(of, codes.StorageClassFunction)
        made = self.module.new_id()
        self.variables += instruction(codes.OpVariable, pointer_type, made, codes.StorageClassFunction)
        return made

    def end(self, opcode: int, *operands: int) -> None:
        self.do(opcode, *operands)
        self.is_open = False

    def branch(self, target: int) -> None:
        """Unless the block has ended already."""
        if self.is_open:
            self.targets.add(target)
            self.end(codes.OpBranch, target)

    def branch_on(self, condition: int, if_true: int, if_false: int) -> None:
        self.targets.update((if_true, if_false))
        self.end(codes.OpBranchConditional, condition, if_true, if_false)

    def start(self, label: int) -> None:
        self.do(codes.OpLabel, label)
        self.label, self.is_open = label, label in self.targets

    def merge_at(self, label: int) -> None:
        self.branch(label)
        self.start(label)
        if not self.is_open:
            self.do(codes.OpUnreachable)

    def start_if(self, condition: int, merge: int, otherwise: int, when: bool = True) -> None:
        then = self.module.new_id()
        self.do(codes.OpSelectionMerge, merge, 0)
        self.branch_on(condition, *((then, otherwise) if when else (otherwise, then)))
        self.start(then)

    def only_if(self, condition: int, compute: Callable[[], int], of: Type, otherwise: int, when: bool = True) -> int:
        """What `compute` gives if the condition is `when`, and else `otherwise`. Without that there is no result."""
        before, merge = self.label, self.module.new_id()
        self.start_if(condition, merge, merge, when)
        computed, last = compute(), self.label
        self.merge_at(merge)
        return otherwise and self.result(codes.OpPhi, of, computed, last, otherwise, before)
