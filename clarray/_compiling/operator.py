"""`compile`, and the operators that it makes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from clarray._compiling import fitting, rerecording, tracing
from clarray._compiling.replay import Replay
from clarray._compiling.tracing import Returned, is_array
from clarray._core.array import ClArray
from clarray._core.nested import leaves, map_leaves
from clarray._core.numbers import TracedNumber, pinned
from clarray._core.shell import device_among
from clarray._engine.tape import TraceError, tape_of
from clarray._runtime.selection import default_device

_TRACES_KEPT = 16


@dataclass(frozen=True)
class Validation:
    """True if the arguments fit. Otherwise false, with the `reason`."""

    reason: str = ""

    def __bool__(self) -> bool:
        return not self.reason

    def __str__(self) -> str:
        return self.reason or "the arguments fit"


class Operator:
    """A compiled function. Make one with `clarray.compile`."""

    def __init__(
        self,
        function: Callable[..., Any],
        examples: tuple[Any, ...],
        constants: Iterable[int | str],
    ) -> None:
        self._function = function
        self._count = len(examples)
        self._structure = _structure(examples)
        self._is_flat = self._structure == (None,) * len(examples)
        names = _names_of(function, len(examples))
        declared = {_position(each, names) for each in constants}
        owners = [n for n, example in enumerate(examples) for _ in leaves(example)]
        self._names = [f"argument {names[n]}" for n in owners]
        self._constants = {position for position, n in enumerate(owners) if n in declared}
        flat = leaves(examples)
        self._are_arrays = list(map(is_array, flat))
        self._examples = {position: flat[position] for position in self._constants}
        self._device = device_among(flat) or default_device()
        self._replays: list[Replay] = []
        """The last one used comes first."""
        self._trace(flat)
        self._fit(examples, ())

    @property
    def kernels(self) -> list[str]:
        """The OpenCL C of each kernel that a call launches, in order."""
        return self._replays[0].direct.sources

    @property
    def aux_bytes(self) -> int:
        """The scratch memory that a call needs. Operators on one device share it."""
        return sum(self._replays[0].direct.blob_sizes)

    def validate(self, *args: Any, out: Any = None) -> Validation:
        """Whether a call would accept these arguments, and if not, why. No kernel runs."""
        with self._device.lock:
            replays = self._replays
            try:
                self._fit(args, _outs(out))
            except (ArithmeticError, LookupError, TraceError, TypeError, ValueError) as error:
                return Validation(str(error) or repr(error))
            finally:  # `prepare` is still for the arguments that were last used.
                self._replays = list(dict.fromkeys(replays + self._replays))[:_TRACES_KEPT]
        return Validation()

    def prepare(self) -> None:
        """Build the kernels, allocate the scratch memory and do the work on the constants.

        The first call does this if need be. Do it again after changing a constant's contents.
        """
        arrays = [self._examples.get(position) for position in range(len(self._names))]
        del self._replays[1:]
        self._replays[0].prepare(arrays)

    def __call__(self, *args: Any, out: Any = None) -> Any:
        """Run it. `out` is an array for the result, or one for each array among the results."""
        replay, arrays, numbers = self._replays[0], args, ()
        trace = replay.trace
        outs = () if out is None else (out,) if type(out) is ClArray else _outs(out)
        results = None
        if self._is_flat and len(args) == self._count and len(outs) in (0, len(trace.results)):
            if trace.ledger.entries:
                numbers = trace.ledger.evaluate(args)  # type: ignore[assignment]
            if numbers is not None:
                arrays = (*args, *trace.reached) if trace.reached else args
                results = replay.run_directly(arrays, numbers, outs)
        if results is None:
            trace, numbers, results = self._call_in_general(args, outs)
        if type(trace.returned) is Returned:
            return results[0]

        def fill(leaf: Any) -> Any:
            if type(leaf) is Returned:
                return results[leaf.position]
            if type(leaf) is TracedNumber:
                return numbers[leaf.entry]
            return leaf.copy() if is_array(leaf) else leaf

        return map_leaves(fill, trace.returned)

    def _call_in_general(self, args: tuple[Any, ...], outs: Sequence[Any]) -> tuple[Any, Any, Any]:
        with self._device.lock:
            replay, arrays, numbers = self._fit(args, outs)
            results = None
            if not tape_of(self._device).is_tracing:
                self._examples = {position: arrays[position] for position in self._constants}
                if not replay.is_prepared(arrays):
                    replay.prepare(arrays)
                for position in replay.variable_positions:
                    arrays[position] = rerecording.on_device(arrays[position], self._device)
                for out in outs:
                    rerecording.on_device(out, self._device)
                results = replay.run_directly(arrays, numbers, outs)
            if results is None:
                results = replay.run_on_tape(arrays, numbers, outs)
        return replay.trace, numbers, results

    def _fit(self, args: tuple[Any, ...], outs: Sequence[Any]) -> tuple[Replay, list[Any], Any]:
        """The replay for a call, with its arrays and numbers, or a ValueError."""
        _refuse(self._misshapen(args))
        flat, latest = list(map(pinned, leaves(args))), self._replays[0].trace
        _refuse(fitting.mismatches(latest, flat + latest.reached))
        replay, numbers = self._replay_for(flat)
        arrays = flat + replay.trace.reached
        _refuse(fitting.objections(replay.trace, arrays, outs))
        return replay, arrays, numbers

    def _replay_for(self, flat: list[Any]) -> tuple[Replay, Sequence[Any]]:
        """The trace that holds for these strides and numbers, with its ledger's values."""
        for replay in self._replays:
            numbers = replay.trace.ledger.evaluate(flat)
            if numbers is not None and fitting.lie_alike(replay.trace, flat + replay.trace.reached):
                self._replays = [replay, *(each for each in self._replays if each is not replay)]
                return replay, numbers
        replay = self._trace(flat)
        return replay, [entry.value for entry in replay.trace.ledger.entries]

    def _trace(self, flat: Sequence[Any]) -> Replay:
        def call(arguments: list[Any]) -> Any:
            remaining = iter(arguments)
            return self._function(*map_leaves(lambda _: next(remaining), self._structure))

        replay = Replay(tracing.trace(call, flat, self._names, self._constants, self._device))
        self._replays = [replay, *self._replays[: _TRACES_KEPT - 1]]
        return replay

    def _misshapen(self, args: tuple[Any, ...]) -> Iterator[str]:
        if len(args) != self._count:
            yield f"the operator takes {self._count} arguments, not {len(args)}"
        if repr(_structure(args)) != repr(self._structure):  # The order of keys matters too.
            yield "the arguments must be in tuples, lists and dicts just as the examples were"
        for name, value, was_array in zip(self._names, leaves(args), self._are_arrays):
            if is_array(value) and not was_array:
                yield f"{name} is an array, but its example was not"

    def __repr__(self) -> str:
        name = getattr(self._function, "__name__", repr(self._function))
        return (
            f"<clarray.Operator {name}: {len(self.kernels)} kernels, {self.aux_bytes:,} aux bytes>"
        )


def compile(
    function: Callable[..., Any], /, *examples: Any, constants: Iterable[int | str] | int | str = ()
) -> Operator:
    """Trace a function for arguments like these examples, and plan it as an `Operator`.

    `constants` names the arguments, or gives their positions, whose contents stay the same from
    call to call. Work that depends only on them is done once.
    """
    return Operator(
        function, examples, [constants] if isinstance(constants, int | str) else constants
    )


def _refuse(reasons: Iterator[str]) -> None:
    for reason in reasons:
        raise ValueError(reason)


def _structure(args: tuple[Any, ...]) -> Any:
    return map_leaves(lambda _: None, args)


def _outs(out: Any) -> Sequence[Any]:
    return () if out is None else leaves(out)


def _names_of(function: Callable[..., Any], count: int) -> list[str]:
    """Those of the first parameters, or their positions where they have none."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # Some built-ins don't tell.
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [*names, *map(str, range(len(names), count))][:count]


def _position(constant: int | str, names: list[str]) -> int:
    if constant in names:
        return names.index(constant)
    if isinstance(constant, str) or not -len(names) <= constant < len(names):
        raise ValueError(f"constants has {constant!r}, but the arguments are {', '.join(names)}")
    return constant % len(names)
