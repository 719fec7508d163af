"""PyTorch's models on our devices: the backend of `torch.compile`, and conversion to our modules."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("shadergrad.pytorch needs PyTorch: pip install 'shadergrad[torch]'", name="torch")

from shadergrad.core.pickling import publish as _publish
from shadergrad.pytorch import native as _native
from shadergrad.pytorch.conversion import convert, copy_back
from shadergrad.pytorch.weights import refresh

__all__ = ["convert", "copy_back", "refresh"]

_publish(__name__, __all__)
_native.offer_backend("shadergrad", "shadergrad.pytorch.backend:backend")
