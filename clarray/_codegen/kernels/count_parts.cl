// For a CPU: each work-item counts one part of the values, or with WEIGHTED adds up their weights,
// in bins of its own. Those lie `pitch` apart, so that no two cores write to one cache line.

KERNEL(count_parts) {
    const long part = get_global_id(0), end = min((part + 1) * args.span, args.length);
    __global const Source *restrict values = BUFFER(values);
    __global const Weight *restrict weights = BUFFER(weights);
    __global Sum *restrict sums = (__global Sum *)BUFFER(sums) + part * args.pitch;
    PREPARE_BINS;
    for (long bin = 0; bin < args.pitch; bin++) sums[bin] = 0;
    for (long n = part * args.span; n < end; n++) {
        const long bin = BIN_OF(values[n]);
        if (bin >= 0) sums[bin] += WEIGHTED ? (Sum)weights[n] : 1;
    }
}
