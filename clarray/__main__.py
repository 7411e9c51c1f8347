"""`python -m clarray` lists the OpenCL devices and what each can do; `tune` tunes kernels."""

import argparse
import runpy
import sys
from pathlib import Path

from clarray._runtime.device import Device
from clarray._runtime.errors import NoDeviceError
from clarray._runtime.selection import default_device, devices
from clarray._tuner.search import MODES
from clarray._tuner.tune import tune


def describe(device: Device) -> dict[str, str]:
    found, target = device.cl_device, device.target
    return {
        "kind": f"{device.kind}, {target.compute_units} compute units",
        "driver": f"{found.driver_version} ({found.version.strip()})",
        "memory": f"{found.global_mem_size / 2**30:.1f} GiB, "
        f"at most {found.max_mem_alloc_size / 2**30:.1f} GiB for one array",
        "host memory": "shared" if device.shares_memory else "copied",
        "imports": ", ".join(device.import_sources),
        "images": "yes" if found.image_support else "no",
        "float64": "in kernels" if target.has_float64 else "on the host",
        "kernels": f"{'GPU' if target.is_gpu else 'CPU'} schedule, "
        f"for work on {device.min_kernel_size} elements or more",
    }


def list_devices(chosen: Device) -> None:
    for device in devices():
        print(f"{'*' if device is chosen else ' '} {device}")
        for topic, text in describe(device).items():
            print(f"    {topic:12} {text}")
    print("* is the default. Set CLARRAY_DEVICE to part of a name to choose another.")


def run_script(script: Path, arguments: list[str]) -> None:
    """As `python script arguments` would, but return if it exits with success."""
    sys.argv = [str(script), *arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m clarray", description="With no command, list the OpenCL devices."
    )
    tuner = parser.add_subparsers(dest="command").add_parser(
        "tune", help="find and save faster settings for kernels on the default device"
    )
    tuner.add_argument("--mode", choices=MODES, default="normal", help="default: normal")
    tuner.add_argument(
        "script",
        nargs="?",
        type=Path,
        help="run this script and tune the kernels that it used, rather than a standard set",
    )
    tuner.add_argument("arguments", nargs=argparse.REMAINDER, help="passed to the script")
    given = parser.parse_args()
    if given.command and given.script and not given.script.is_file():
        tuner.error(f"there is no file {given.script}")
    return given


def main() -> None:
    given = parse_arguments()
    try:
        chosen = default_device()
    except (NoDeviceError, ValueError) as error:
        sys.exit(str(error))
    if given.command is None:
        list_devices(chosen)
        return
    if given.script:
        run_script(given.script, given.arguments)
    print(tune(given.mode))


if __name__ == "__main__":
    main()
