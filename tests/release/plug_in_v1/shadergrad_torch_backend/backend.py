"""Memory is a PyTorch tensor of bytes. A program is a function that builds the function to run."""

import time

import numpy as np
import torch

from shadergrad.extend import Backend, Limits

TYPES = {np.dtype(name): getattr(torch, name) for name in ("bool", "int32", "float32")}


def _view(memory, spec):
    return memory.handle[: spec.nbytes].view(TYPES[spec.dtype]).view(spec.shape)


class TorchBackend(Backend):
    def __init__(self, device):
        super().__init__()
        self.device = torch.device(device)

    def limits(self, options):
        return Limits(dtypes=frozenset(TYPES), max_bytes=1 << 32, page_bytes=1 << 32)

    def allocate(self, kind, capacity):
        try:
            return torch.empty(capacity, dtype=torch.uint8, device=self.device)
        except RuntimeError as error:
            raise MemoryError(f"PyTorch is out of memory for {capacity:,} more bytes") from error

    def free(self, memory):
        memory.handle = None

    def write(self, memory, array):
        memory.handle[: array.nbytes] = torch.tensor(array.reshape(-1).view(np.uint8))

    def read(self, memory, spec):
        return _view(memory, spec).cpu().numpy().copy()

    def compile(self, programs, parallel):
        return [build(structure) for build, structure in programs]

    def prepare(self, launch, compiled, slots):
        return compiled, list(zip(slots, (*launch.arguments, launch.output), strict=True))

    def run(self, steps, memories):
        for function, operands in steps:
            *inputs, output = (_view(memories[slot], spec) for slot, spec in operands)
            output.copy_(function(*inputs))

    def measure(self, step, memories):
        self.synchronize()
        start = time.perf_counter()
        self.run([step], memories)
        self.synchronize()
        return (time.perf_counter() - start) * 1e3

    def synchronize(self):
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
