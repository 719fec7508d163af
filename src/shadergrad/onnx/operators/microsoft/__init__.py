"""The domain com.microsoft: what ONNX Runtime's optimiser, quantiser and model builder write.

The onnx package has no schemas for these, so the parser checks a node against its function's signature.
"""

from shadergrad.onnx.operators.microsoft import attention, fused, normalization, packed, quantization

__all__ = ["attention", "fused", "normalization", "packed", "quantization"]
