"""How much workgroup memory a shader declares. This loads the compiler's front end, so built-in kernels say it."""

from functools import lru_cache

from shadergrad.shaders.language import needs
from shadergrad.shaders.language.program import check
from shadergrad.shaders.language.source import ShaderError
from shadergrad.shaders.language.tree import Global
from shadergrad.shaders.program import Shader
from shadergrad.shaders.wgsl import wgsl_source

_ALL_NEEDS = {need for name, need in vars(needs).items() if name.isupper()}


@lru_cache(256)
def shared_bytes_of(shader: Shader) -> int:
    try:
        program = check(wgsl_source(shader), ["main"], _ALL_NEEDS)
    except ShaderError:  # the backend reports it when it compiles
        return 0
    variables = (item.variable for item in program.declarations if isinstance(item, Global))
    return sum(x.type.size for x in variables if x.space == "workgroup")
