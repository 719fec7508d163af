"""Making cffi read wgpu's C type names quickly. Its private names appear only here.

To read a name such as "WGPULimits *", cffi parses a declaration of each of the header's typedefs again, which takes
15 ms. A first result needs about 45 names.
"""

import contextlib
import re
from typing import Any


def declare_only_what_is_named(ffi: Any) -> None:
    """The typedefs only tell the parser which words are types, so those that a text lacks make no difference."""
    with contextlib.suppress(AttributeError):  # a cffi that works in some other way is left as it is
        parser = ffi._parser
        declarations, parse = parser._declarations, type(parser)._parse

        def parse_briefly(text: str) -> Any:
            named = (f"typedef {word}" for word in re.findall(r"\w+", text))
            brief = type(parser)()
            brief._declarations = {name: declarations[name] for name in named if name in declarations}
            return parse(brief, text)

        parser._parse = parse_briefly
