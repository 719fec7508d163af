"""What a phrase may need beyond plain code. A program is checked against those that its target offers."""

BARRIERS = "barriers"
STORAGE_BARRIERS = "storage barriers"
ATOMICS = "atomics"
SUBGROUPS = "subgroups"
MATRICES = "cooperative matrices"
FLOAT16 = "f16"
BFLOAT16 = "bf16"
TEXTURES = "textures"

EFFECTS = "effects"  # no need, but noted in the same way: it writes something other than the function's variables
