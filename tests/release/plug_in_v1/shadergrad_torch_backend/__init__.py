"""A small backend on PyTorch's devices: `pip install ./examples/torch_backend`, then `shadergrad check torch`."""

from functools import partial

from shadergrad.extend import Adapter, register_backend


def register():
    """The entry point. It runs whenever shadergrad looks for devices, so it leaves the slow imports to `discover`."""
    register_backend("torch", discover, interface_version=1)


def discover():
    import torch

    from shadergrad_torch_backend import kernels  # noqa: F401  (registers them)
    from shadergrad_torch_backend.backend import TorchBackend

    gpus = [
        Adapter(torch.cuda.get_device_name(index), False, partial(TorchBackend, f"cuda:{index}"))
        for index in range(torch.cuda.device_count())
    ]
    return [*gpus, Adapter("PyTorch on the CPU", True, partial(TorchBackend, "cpu"))]
