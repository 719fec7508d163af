"""Language models: `load(source).generate(prompt)`. Needs the `llm` extra."""

try:
    from shadergrad.llm.loading import load
    from shadergrad.llm.model import Model, Reply
    from shadergrad.llm.streaming import Token
except ModuleNotFoundError as error:
    raise ImportError(f"shadergrad.llm needs {error.name}; pip install 'shadergrad[llm]'") from error

__all__ = ["Model", "Reply", "Token", "load"]

for _public in (Model, Reply, Token, load):  # pickles then name this module, wherever they move
    _public.__module__ = __name__
