"""`python -m clarray` lists the OpenCL devices and what each can do."""

import sys

from clarray._runtime.device import Device, default_device, devices
from clarray._runtime.drivers import NoDeviceError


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


def main() -> None:
    try:
        chosen = default_device()
    except (NoDeviceError, ValueError) as error:
        sys.exit(str(error))
    for device in devices():
        print(f"{'*' if device is chosen else ' '} {device}")
        for topic, text in describe(device).items():
            print(f"    {topic:12} {text}")
    print("* is the default. Set CLARRAY_DEVICE to part of a name to choose another.")


if __name__ == "__main__":
    main()
