// Counts the values in each bin, into longs that start at zero. Integer sums are the same in any
// order. With LOCAL_BINS each group counts in local memory first, where collisions cost far less.

#define BATCH 8

// Not every device has 64-bit atomics, so a count is two words, with a carry.
static inline void add_to(__global uint *count, uint amount) {
    const uint before = atomic_add(count, amount);
    if (MAY_CARRY && before + amount < before) atomic_inc(count + 1);
}

KERNEL(count) {
    __global const Source *values = BUFFER(values);
    __global uint *counts = BUFFER(counts);
    const int me = get_local_id(0);
    PREPARE_BINS;
#if LOCAL_BINS
    __local uint own[LOCAL_BINS];
    for (int bin = me; bin < args.bins; bin += GROUP) own[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
#endif
    const long step = get_global_size(0) * BATCH;
    for (long start = get_group_id(0) * GROUP * BATCH; start < args.length; start += step) {
        const int filled = min(args.length - start, (long)GROUP * BATCH);
        Source items[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) {
            items[i] = values[start + min(i * GROUP + me, filled - 1)];
        }
        UNROLL for (int i = 0; i < BATCH; i++) {
            const long bin = BIN_OF(items[i]);
            if (bin < 0 || i * GROUP + me >= filled) continue;
#if LOCAL_BINS
            atomic_inc(own + bin);
#else
            add_to(counts + 2 * bin, 1);
#endif
        }
    }
#if LOCAL_BINS
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int bin = me; bin < args.bins; bin += GROUP) {
        if (own[bin]) add_to(counts + 2 * bin, own[bin]);
    }
#endif
}
