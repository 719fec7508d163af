"""Half precision: which values of a traced graph are stored as float16, for `precision="float16"` and float16 files.

Everything is computed in float32 unless it is safe to round. `magnitudes` follows how each value is made, `demands`
how it is used, and `rebuilding` applies both. They work on primitives, so an exporter's spelling doesn't matter, and
they look at the values of constants but at no free size.
"""

from shadergrad.onnx.precision.rebuilding import stored_in_float16
from shadergrad.onnx.precision.roles import stated_cast

__all__ = ["stated_cast", "stored_in_float16"]
