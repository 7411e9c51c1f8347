// Counts how often each number below `bins` occurs. Integer sums are the same in any order.
// With LOCAL_BINS each group counts in local memory first, where collisions cost far less.

KERNEL(count) {
    __global const Item *numbers = BUFFER(numbers);
    __global uint *counts = BUFFER(counts);
    const long length = args.length, bins = args.bins;
#if LOCAL_BINS
    __local uint own[LOCAL_BINS];
    for (long bin = get_local_id(0); bin < bins; bin += get_local_size(0)) own[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
#else
    __global uint *own = counts;
#endif
    for (long n = get_global_id(0); n < length; n += get_global_size(0)) {
        atomic_inc(own + numbers[n]);
    }
#if LOCAL_BINS
    barrier(CLK_LOCAL_MEM_FENCE);
    for (long bin = get_local_id(0); bin < bins; bin += get_local_size(0)) {
        if (own[bin]) atomic_add(counts + bin, own[bin]);
    }
#endif
}
