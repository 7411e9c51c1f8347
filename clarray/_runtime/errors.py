"""The exceptions that users catch from the runtime."""


class NoDeviceError(RuntimeError):
    """There is no OpenCL device, or none that `CLARRAY_DEVICE` names."""


class DeviceClosedError(RuntimeError):
    """The device was closed, or belongs to the process that this one was forked from."""


class MemoryImportError(ValueError):
    """The memory can't be shared with the device. An import never falls back to a copy."""


class ProtectedMemoryError(RuntimeError):
    """Protected data would have reached the host, or memory that is not protected."""


class BuildError(ValueError):
    """The device's compiler refused the code given to `clarray.kernel`."""
