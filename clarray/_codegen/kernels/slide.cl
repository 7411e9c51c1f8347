// The dot product of the weights with each window of a signal. The first window starts `before`
// elements ahead of the signal. What overhangs is left out, since zero times a weight may be NaN.
// A work-item keeps SUMS sums of LANES neighbouring windows, and loads a weight once for them all.

#define RUN 64  // Terms are summed in runs of this many, which keeps a long sum accurate.
#define PITCH (GROUP * LANES)

#if LANES > 1
#define PLUS(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
#else
#define PLUS plus
#define TIMES times
#endif

static inline Item dot_product(__global const Item *a, __global const Item *b, long length) {
    Item total = ZERO;
    for (long start = 0; start < length; start += RUN) {
        Item sum = ZERO;
        for (long n = start; n < min(start + RUN, length); n++) sum = plus(sum, times(a[n], b[n]));
        total = plus(total, sum);
    }
    return total;
}

// Writes the sums of so many terms for each of the work-item's windows.
static inline void in_step(
    __global const Item *window, __global const Item *weights, long length, __global Item *results
) {
    Lanes totals[SUMS], sums[SUMS];
    #pragma unroll
    for (int i = 0; i < SUMS; i++) totals[i] = ZERO;
    for (; length > 0; length -= RUN, window += RUN, weights += RUN) {
        #pragma unroll
        for (int i = 0; i < SUMS; i++) sums[i] = ZERO;
        for (int n = 0, terms = min(length, (long)RUN); n < terms; n++) {
            const Lanes weight = weights[n];
            #pragma unroll
            for (int i = 0; i < SUMS; i++) {
                sums[i] = PLUS(sums[i], TIMES(LOAD(window + n + i * PITCH), weight));
            }
        }
        #pragma unroll
        for (int i = 0; i < SUMS; i++) totals[i] = PLUS(totals[i], sums[i]);
    }
    #pragma unroll
    for (int i = 0; i < SUMS; i++) STORE(totals[i], results + i * PITCH);
}

KERNEL(slide) {
    __global const Item *signal = BUFFER(signal), *weights = BUFFER(weights);
    __global Item *results = BUFFER(results);
    const long first = get_group_id(0) * PITCH * SUMS + get_local_id(0);
    const long last = first + (SUMS * LANES - 1) * GROUP;  // GROUP or LANES is 1.
    // The weights from `low` to `high` meet the signal in all of the work-item's windows.
    const long low = max(args.before - first, 0L);
    const long high = min(args.width, args.length + args.before - last);
    const bool has_shared = low < high && last < args.number;
    if (has_shared) {
        in_step(signal + (first - args.before + low), weights + low, high - low, results + first);
        if (high - low == args.width) return;
    }
    for (long n = first; n <= last && n < args.number; n += GROUP) {
        const long origin = n - args.before;
        const long start = max(-origin, 0L), stop = min(args.width, args.length - origin);
        const long cut = has_shared ? low : stop;
        Item total = dot_product(signal + (origin + start), weights + start, cut - start);
        if (has_shared) {
            const Item rest = dot_product(signal + (origin + high), weights + high, stop - high);
            total = plus(plus(total, results[n]), rest);
        }
        results[n] = total;
    }
}
