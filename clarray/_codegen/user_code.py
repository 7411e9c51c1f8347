"""A user's scalar OpenCL C as an operation, and a compiler's log in terms of that text.

A program may hold the code of several users' kernels, or of one for several dtypes. So each name
that the code defines at file scope gets a prefix, and all else is left as it was written.
"""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property

from clarray._codegen import c_text, vectorising
from clarray._codegen.dialect import ScalarOp, scalar_type
from clarray._codegen.writer import preamble
from clarray._dtypes import BOOL, DType, computed_as
from clarray._ops import COSTLY, Op
from clarray._target import Target

_PREFIX = re.compile(r"user[0-9a-f]{12}_")
_PLACE = re.compile(r"(?:[^\s:]*/)?\b(expression|preamble):(\d+):(\d+)")
# NVIDIA's compiler and Oclgrind ignore `#line`, and count the lines of the whole program.
_PLAIN_PLACE = re.compile(r"(?:<kernel>|input\.cl):(\d+)(?=:\d)")
_CARET = re.compile(r"[\s|~]*\^[\s~]*")


@dataclass(frozen=True)
class UserCode:
    """An expression, for one choice of dtypes."""

    name: str
    expression: str
    preamble: str
    parameters: tuple[tuple[str, DType], ...]
    generic: DType
    """What the code calls T."""
    result: DType
    is_guarded: bool
    """Whether one more operand, a boolean, says where the code may run."""

    @property
    def operand_dtypes(self) -> tuple[DType, ...]:
        return tuple(dtype for _, dtype in self.parameters) + (BOOL,) * self.is_guarded

    def op(self, target: Target) -> Op:
        if self._defined.names.isdisjoint(c_text.tokens(self.expression)):
            parameters = {name: computed_as(dtype) for name, dtype in self.parameters}
            types = computed_as(self.generic), computed_as(self.result)
            template = vectorising.template(self.expression, parameters, *types, target.has_float64)
            if template:
                return Op(self.name, {"biuf": template}, COSTLY)
        prefix, operands = self._prefix(""), tuple(map(computed_as, self.operand_dtypes))
        definition = self._definition(prefix)
        return ScalarOp(
            self.name, {}, COSTLY, function=prefix, definition=definition, operands=operands
        )

    def trial(self, target: Target) -> str:
        """A program that builds only if the code will, even beside a second copy of itself."""
        prefixes = self._prefix(""), self._prefix("second")
        types = [scalar_type(computed_as(dtype)) for dtype in (self.result, *self.operand_dtypes)]
        result, *args = (f"((__global {each} *)memory)[{n}]" for n, each in enumerate(types))
        calls = " + ".join(f"{prefix}({', '.join(args)})" for prefix in prefixes)
        entry = f"__kernel void trial(__global uchar *memory) {{ {result} = {calls}; }}\n"
        return "\n".join([*preamble(target), *map(self._definition, prefixes), entry])

    def explain(self, log: str, trial: str) -> str:
        """The log of a trial, with the user's own names, lines and columns."""
        log = _PLAIN_PLACE.sub(lambda place: _as_directed(place, trial), log)
        lines = [line.rstrip() for line in log.splitlines() if line.strip()]
        # Some compilers quote the line at fault, but as it is after renaming.
        carets = {n for n, line in enumerate(lines) if _CARET.fullmatch(line)}
        messages = [line for n, line in enumerate(lines) if carets.isdisjoint((n, n + 1))]
        return "\n".join(dict.fromkeys(map(self._located, messages)))

    def _located(self, message: str) -> str:
        message, place = _PREFIX.sub("", message), _PLACE.search(message)
        if place is None:
            return message
        part, row = place[1], int(place[2])
        text = getattr(self, part) + "\n"  # What is left open is noticed on the next line.
        lines, renamed = text.split("\n"), self._renamed(text, self._prefix("")).split("\n")
        if row >= len(lines):
            row, column = len(lines) - 1, len(lines[-2])
        else:
            column = len(_PREFIX.sub("", renamed[row - 1][: int(place[3]) - 1]))
        message = _PLACE.sub(f"{part}:{row}:{column + 1}", message, count=1)
        indent = re.sub(r"\S", " ", lines[row - 1][:column])
        return f"{message}\n    {lines[row - 1]}\n    {indent}^"

    @cached_property
    def _defined(self) -> c_text.Definitions:
        return c_text.definitions(self.preamble)

    def _prefix(self, salt: str) -> str:
        return f"user{hashlib.sha256(f'{self!r}{salt}'.encode()).hexdigest()[:12]}_"

    def _renamed(self, text: str, prefix: str) -> str:
        return c_text.renamed(
            text, self._defined._replace(names=self._defined.names | {"T"}), prefix
        )

    def _definition(self, prefix: str) -> str:
        """The preamble, and a function whose name is the prefix alone."""
        declared = [
            f"{_c_type(dtype)} {self._renamed(name, prefix)}" for name, dtype in self.parameters
        ]
        declared += [f"bool {prefix}0"] * self.is_guarded
        generic = f"typedef {_c_type(self.generic)} {prefix}T;"
        lines = [
            "" if "T" in self._defined.names else generic,
            '#line 1 "preamble"',
            self._renamed(self.preamble, prefix),
            "",  # In case its last line ends in a backslash.
            "#pragma OPENCL FP_CONTRACT OFF",
            '#line 1 "parameters"',
            f"static inline {_c_type(self.result)} {prefix}({', '.join(declared)}) {{",
            f"if (!{prefix}0) return 0;" * self.is_guarded + "return (",
            '#line 1 "expression"',
            self._renamed(self.expression, prefix),
            ");}",
            '#line 1 "clarray"',
        ]
        return "\n".join(lines)


def _as_directed(place: re.Match[str], source: str) -> str:
    before = source.split("\n")[: int(place[1]) - 1]
    for distance, line in enumerate(reversed(before), 1):
        if directive := re.fullmatch(r'#line 1 "(\w+)"', line):
            return f"{directive[1]}:{distance}"
    return place[0]


def _c_type(dtype: DType) -> str:
    return "bool" if dtype == BOOL else scalar_type(computed_as(dtype))
