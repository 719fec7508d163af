"""Turning ids into text as they come."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

_INCOMPLETE = "\N{REPLACEMENT CHARACTER}"  # what a character's first bytes decode to
_Decode = Callable[[Sequence[int]], str]


class Token(NamedTuple):
    """One token of a reply. A character that spans several tokens is in the text of the last."""

    id: int
    text: str


def _anchor(decode: _Decode, ids: Sequence[int]) -> list[int]:
    """A token to decode others after, since some tokenizers drop the space that a text starts with."""
    return next(([id] for id in reversed(ids) if (text := decode([id])) and _INCOMPLETE not in text), [])


def with_texts(ids: Iterable[int], decode: _Decode, before: Sequence[int]) -> Iterator[Token]:
    """The texts continue that of the tokens `before`."""
    window, waiting = _anchor(decode, before), None
    shown = len(decode(window))
    for id in ids:
        if waiting:
            yield waiting
        window.append(id)
        text = decode(window)
        whole = text.rstrip(_INCOMPLETE)
        if whole == text:
            yield Token(id, text[shown:])
            window, waiting = _anchor(decode, window) or window, None
            shown = len(decode(window))
        else:  # if no token follows, this one has to show the broken character
            waiting, shown = Token(id, whole[shown:]), max(shown, len(whole))
    if waiting:
        yield Token(waiting.id, waiting.text + decode(window)[shown:])


def until_stop(tokens: Iterable[Token], stops: Sequence[str]) -> Generator[Token, None, bool]:
    """The tokens before the first stop string, and whether one came. Those that may begin one are held back."""
    held: list[Token] = []
    for token in tokens:
        held.append(token)
        text = "".join(token.text for token in held)
        if found := [text.index(stop) for stop in stops if stop in text]:
            room = min(found)
            for id, own_text in held:
                if room > 0:
                    yield Token(id, own_text[:room])
                room -= len(own_text)
            return True
        starts = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in stops))
        safe = next(starts, len(text))
        while held and len(held[0].text) <= safe:
            safe -= len(held[0].text)
            yield held.pop(0)
    yield from held
    return False
