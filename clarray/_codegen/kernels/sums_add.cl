// The launches that go over the weights; see sums.cl. With LOCAL_BINS each group adds in local
// memory first, where collisions cost far less.

#define BATCH 4

#define DEFINE_ADD(name, space) \
    static inline void name(space uint *sum, ulong low, uint high) { \
        const uint first = low, carry = first && atomic_add(sum, first) + first < first; \
        const uint second = (uint)(low >> 32) + carry; \
        high += second < carry || (second && atomic_add(sum + 1, second) + second < second); \
        if (IS_FLOAT && high) atomic_add(sum + 2, high); \
    }
DEFINE_ADD(add_in_global, __global)
DEFINE_ADD(add_in_local, __local)

#if LOCAL_BINS
#define ADD add_in_local
#define SPACE __local
#else
#define ADD add_in_global
#define SPACE __global
#endif

static inline void take_in(SPACE uint *bin, Item weight) {
#if !IS_FLOAT
    ADD(bin, weight, 0);
#elif PEAKS
    const uint peak = !isfinite(weight) ? NOT_FINITE
        : weight != 0 ? ilogb(weight) + 1 + BIAS : signbit(weight) ? 0 : ONLY_ZEROS;
    atomic_max(bin + 3, peak);
#else
    const int peak = bin[3];
    if (peak != NOT_FINITE) {
        const long units = convert_long_rte(ldexp(weight, UNIT_BITS + BIAS - peak));
        ADD(bin, units, -(units < 0));
    } else if (!isfinite(weight)) {
        atomic_or(bin, !(weight < 0) * HAS_PLUS_INFINITY | !(weight > 0) * HAS_MINUS_INFINITY);
    }
#endif
}

KERNEL(sums_add) {
    __global const Source *numbers = BUFFER(numbers);
    __global const Weight *weights = BUFFER(weights);
    __global uint *bins = BUFFER(bins);
    const int me = get_local_id(0);
#if LOCAL_BINS
#define PITCH 5  // An odd one spreads the bins over the banks.
    __local uint own[LOCAL_BINS * PITCH];
    for (int bin = me; bin < args.count; bin += GROUP) {
        vstore4((uint4)(0, 0, 0, PEAKS ? 0 : bins[4 * bin + 3]), 0, own + PITCH * bin);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
#else
#define PITCH 4
    __global uint *own = bins;
#endif
    const long step = get_global_size(0) * BATCH;
    for (long start = get_group_id(0) * GROUP * BATCH; start < args.length; start += step) {
        const int filled = min(args.length - start, (long)GROUP * BATCH);
        ulong places[BATCH];
        Item items[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) {
            const long n = start + min(i * GROUP + me, filled - 1);
            places[i] = numbers[n];
            items[i] = weights[n];
        }
        UNROLL for (int i = 0; i < BATCH; i++) {
            const bool counts = i * GROUP + me < filled && places[i] < args.count;
            if (counts) take_in(own + PITCH * places[i], items[i]);
        }
    }
#if LOCAL_BINS
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int bin = me; bin < args.count; bin += GROUP) {
        const uint4 words = vload4(0, own + PITCH * bin);
        if (PEAKS) atomic_max(bins + 4 * bin + 3, words.w);
        else if (words.w == NOT_FINITE) atomic_or(bins + 4 * bin, words.x);
        else add_in_global(bins + 4 * bin, upsample(words.y, words.x), words.z);
    }
#endif
}
