"""The public namespace, for the lower layers that are written in it: operators, gradients and decompositions.

This is the package's one upward import. Names are looked up at call time, once everything is loaded.
"""

import shadergrad as xp

__all__ = ["xp"]
