"""Finding out whether a program builds, before any work depends on it."""

import re

from clarray._runtime.device import Device

# pyopencl puts the compiler's log between a heading and the build's options.
_LOG = re.compile(r"Build on <.*?>:\s*(.*)\(options:", re.DOTALL)


def failure_log(device: Device, source: str) -> str | None:
    """What the compiler says against a program of one kernel, or None if it builds."""
    import pyopencl as cl

    try:
        with device.lock:
            device.queue.programs.load(source)
    except cl.Error as error:
        if error.code != cl.status_code.BUILD_PROGRAM_FAILURE:
            raise
        found = _LOG.search(str(error))
        return found[1] if found else str(error)
    return None
