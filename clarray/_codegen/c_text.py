"""Just enough reading of C to find the names that it defines at file scope, and to change them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_COMMENT = r"//(?:\\\n|.)*|/\*[\s\S]*?\*/"
_QUOTED = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_NUMBER = r"\.?\d(?:[eEpP][+-]|[\w.])*"
_TOKEN = re.compile(rf"({_COMMENT})|{_QUOTED}|{_NUMBER}|\w+|->|\+\+|--|\\\n|\n|\S")
_TAGS = ("struct", "union", "enum")


class Definitions(NamedTuple):
    names: frozenset[str]
    macros: frozenset[str]
    """Those of the names that are the preprocessor's."""


class _Token(NamedTuple):
    text: str
    start: int
    before: str
    after: str
    scope: str
    """What it is directly inside: "" at file scope, a tag such as "enum", "#", or a bracket."""


def tokens(text: str) -> list[str]:
    return [token.text for token in _read(text)]


def definitions(text: str) -> Definitions:
    names, macros, is_initialiser = set(), set(), False
    for word, _, before, after, scope in _read(text):
        if scope == "#" and before in ("define", "undef"):
            macros.add(word)
        elif scope == "enum" and before in ("{", ","):
            names.add(word)
        elif scope == "" and word in ("=", ",", ";"):
            is_initialiser = word == "="
        elif scope == "" and not is_initialiser and after in ("(", "[", "{", "=", ",", ";"):
            names.add(word)
    names = {word for word in names if word.isidentifier()} - {*_TAGS, "__attribute__"}
    return Definitions(frozenset(names | macros), frozenset(macros))


def renamed(text: str, defined: Definitions, prefix: str) -> str:
    """With a prefix on each use of those names. Lines stay where they are."""
    pieces, done = [], 0
    for word, start, before, after, scope in _read(text):
        is_declared_member = scope in ("struct", "union") and after in (";", ",", "[")
        is_member = is_declared_member or before in (".", "->")
        if word in defined.macros or (word in defined.names and not is_member):
            pieces += [text[done:start], prefix]
            done = start
        elif word == "inline":  # Without `static`, C99 leaves such a function with no definition.
            pieces += [text[done:start], " " * len(word)]
            done = start + len(word)
    return "".join([*pieces, text[done:]])


def _read(text: str) -> Iterator[_Token]:
    matches = [m for m in _TOKEN.finditer(text) if not m[1] and m[0] != "\\\n"]
    kept, is_directive = [], False
    for match in matches:
        is_directive = match[0] == "#" or (is_directive and match[0] != "\n")
        if match[0] != "\n":
            kept.append((match, is_directive))
    words = ["", "", *(match[0] for match, _ in kept), ""]
    scopes = [""]
    for n, (match, is_directive) in enumerate(kept):
        earlier, before, word, after = words[n : n + 4]
        if not is_directive and word in (")", "]", "}") and len(scopes) > 1:
            scopes.pop()
        yield _Token(word, match.start(), before, after, "#" if is_directive else scopes[-1])
        if not is_directive and word in ("(", "[", "{"):
            tags = [each for each in (before, earlier) if each in _TAGS and word == "{"]
            scopes.append(tags[0] if tags else word)
