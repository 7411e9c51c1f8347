"""Source for the kernels in kernels/, which no loop nest describes."""

from functools import lru_cache
from importlib import resources

from clarray._codegen.dialect import Dialect
from clarray._codegen.writer import preamble
from clarray._dtypes import DType
from clarray._ops import Op
from clarray._target import Target


@lru_cache(maxsize=1024)
def source(files: tuple[str, ...], dtype: DType, target: Target, **names: Op | int | str) -> str:
    """The files joined, with `Item` and `ZERO` of this dtype. Names become macros or functions."""
    dialect = Dialect(1)
    lines = [
        f"typedef {dialect.type(dtype)} Item;",
        f"#define ZERO {dialect.constant(dtype, 0)}",
        f"#define IS_COMPLEX {int(dtype.kind == 'c')}",
    ]
    for name, meaning in names.items():
        if isinstance(meaning, Op):
            body = dialect.apply(meaning, dtype, ["a", "b"], dtype)
            lines.append(f"static inline Item {name}(Item a, Item b) {{ return {body}; }}")
        else:
            lines.append(f"#define {name} {meaning if isinstance(meaning, str) else int(meaning)}")
    lines.append(f"#define KERNEL {target.attributes} __kernel")
    folder = resources.files(__package__) / "kernels"
    texts = [(folder / f"{file}.cl").read_text("utf-8") for file in files]
    return "\n".join([*preamble(target), *dialect.definitions.values(), *lines, *texts])
