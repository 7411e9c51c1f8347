// Leaves in each cell of `owners`, which start at zero, one more than the last index that names it.

KERNEL(claim) {
    __global const long *cells = BUFFER(cells);
    __global uint *owners = BUFFER(owners);
    const long n = get_global_id(0);
    if (n < args.count && cells[n] >= 0) atomic_max(owners + cells[n], (uint)n + 1);
}
