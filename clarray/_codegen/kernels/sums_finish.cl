// Turns each bin into its sum; see sums.cl. A float sum of nothing is -0.0, the identity.

KERNEL(sums_finish) {
    const long bin = get_global_id(0);
    if (bin >= args.count) return;
    const uint4 words = ((__global const uint4 *)BUFFER(bins))[bin];
#if IS_FLOAT
    const Item units = (Item)upsample((int)words.z, words.y) * 0x1p32f + (Item)words.x;
    Item sum = words.w ? ldexp(units, (int)words.w - BIAS - UNIT_BITS) : -0.0f;
    if (words.w == NOT_FINITE) {
        sum = words.x == HAS_NAN ? NAN : words.x == HAS_PLUS_INFINITY ? INFINITY : -INFINITY;
    }
#else
    const Item sum = upsample(words.y, words.x);
#endif
    ((__global Item *)BUFFER(sums))[bin] = sum;
}
