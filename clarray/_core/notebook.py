"""How an array shows itself in a notebook."""

from __future__ import annotations

from html import escape
from typing import Any

from clarray._core.shell import Shell

_SCALES_SHOWN = 4
# Translucent greys and inherited text colours suit both light and dark themes.
_CARD = (
    "display:inline-block;max-width:100%;box-sizing:border-box;padding:6px 10px;"
    "border:1px solid #8886;border-radius:6px;font-size:13px;line-height:1.6"
)
_FACTS = "display:grid;grid-template-columns:auto 1fr;column-gap:12px"
_VALUES = (
    "margin:6px 0 0;padding:6px 0 0;border-top:1px solid #8886;"
    "font-family:monospace;overflow:auto;white-space:pre"
)


class Notebook(Shell):
    __slots__ = ()

    def _repr_html_(self: Any) -> str:
        facts = {"shape": f"{self.shape}, {_in_units(self.nbytes)}", **_dtype_facts(self)}
        facts |= {"device": str(self.device), "memory": ", ".join(_memory_facts(self))}
        rows = "".join(
            f'<span style="opacity:.7">{name}</span><span>{escape(text)}</span>'
            for name, text in facts.items()
        )
        return (
            f'<div style="{_CARD}"><b>ClArray</b><div style="{_FACTS}">{rows}</div>'
            f'<pre style="{_VALUES}">{escape(_values(self))}</pre></div>'
        )

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        """Keeps IPython from calling `repr`, for its plain text, on values that are withheld."""
        text = _withheld(self)
        return {"text/plain": text} if text else {}


def _withheld(x: Shell) -> str | None:
    """What stands for the values if they may not be read, or reading would change the array."""
    storage = x.handle.storage
    if storage is not None and storage.is_protected:
        return "<protected: the host may not read the values>"
    if storage is not None and storage.is_blank and x.handle.size:
        return "<no contents yet>"  # Given memory, it could no longer be imported into or grow.
    return None


def _values(x: Shell) -> str:
    try:
        return _withheld(x) or str(x)
    except (MemoryError, RuntimeError) as error:  # The work that should have written it failed.
        return f"<{error}>"


def _dtype_facts(x: Any) -> dict[str, str]:
    dtype = x.dtype
    if not x.is_quantized:
        return {"dtype": str(dtype)}
    if dtype.axis is None:
        scaling = f"scale {dtype.scale:g}, zero point {dtype.zero_point}"
    else:
        scales = [f"{scale:g}" for scale in dtype.scale[:_SCALES_SHOWN]]
        scales += ["..."] * (len(dtype.scale) > _SCALES_SHOWN)
        scaling = f"scales {', '.join(scales)} along axis {dtype.axis}"
    return {"dtype": f"{dtype.name}, stored as {dtype.storage}", "quantization": scaling}


def _memory_facts(x: Shell) -> list[str]:
    handle, storage = x.handle, x.handle.storage
    if x.base is None:
        facts = ["scalar" if x.is_scalar else "not a view"]
    else:
        base = x.base.handle
        facts = [f"view of {base.shape} at byte {handle.offset - base.offset:,}"]
    if storage is not None and storage.is_protected:
        facts.append("protected")
    elif storage is not None and storage.exposures:
        facts.append("shared (imported)" if storage.is_imported else "shared (exported)")
    else:
        facts.append("not shared")
    return facts if handle.writeable else [*facts, "read-only"]


def _in_units(nbytes: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if nbytes >> power:
            return f"{nbytes / 2**power:.1f} {unit}"
    return f"{nbytes} B"
