"""Running totals of the work done in this process."""


class Counters:
    kernels_launched = 0
    kernels_built = 0
    host_ops = 0
    fallbacks = 0
    bytes_to_device = 0
    bytes_to_host = 0
    warnings = 0

    def totals(self) -> dict[str, int]:
        return dict(vars(self))


counters = Counters()
