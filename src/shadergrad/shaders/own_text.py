"""Marks around a user's own text in a shader, by which the GLSL emitter finds it. They are comments in WGSL."""

_MARK = "//the user's own "


def marked(language: str, text: str) -> str:
    return f"{_MARK}{language}\n{text}\n{_MARK}{language}"


def around(language: str, code: str) -> tuple[str, str, str] | None:
    """What precedes the user's text in this language, the text, and what follows it."""
    before, mark, rest = code.partition(_MARK + language)
    text, _, after = rest.rpartition(_MARK + language)
    return (before, text, after) if mark else None
