"""Running totals of the work done in this process."""


class Counters:
    kernels_launched = 0
    kernels_built = 0
    host_ops = 0
    fallbacks = 0
    bytes_to_device = 0
    bytes_to_host = 0
    unrepeatable = 0
    """Other things that a template would miss, such as a warning."""

    def totals(self) -> dict[str, int]:
        return dict(vars(self))


counters = Counters()
