// Finds which bytes of the keys vary. With CHAINED it also counts each digit of each byte, into
// totals[row][pass][digit]. Both start at zero. Each group takes `span` items of a row.

#define BATCH 8

KERNEL(radix_survey) {
    __local uint own[CHAINED ? PASSES * DIGITS : 1], own_varying;
    const int me = get_local_id(0);
    const long row = get_group_id(0) / args.parts, part = get_group_id(0) - row * args.parts;
    for (int n = me; CHAINED && n < PASSES * DIGITS; n += GROUP) own[n] = 0;
    if (me == 0) own_varying = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    __global const Item *values = (__global const Item *)BUFFER(values) + row * args.length;
    const Item model = key_of(values[0]);
    const int count = min(args.span, args.length - part * args.span);
    Item differences = 0;
    values += part * args.span;
    for (int n = me; n < count; n += BATCH * GROUP) {
        Item keys[BATCH];
        UNROLL for (int i = 0; i < BATCH; i++) {
            keys[i] = key_of(values[min(n + i * GROUP, count - 1)]);
        }
        UNROLL for (int i = 0; i < BATCH; i++) {
            differences |= keys[i] ^ model;
            if (!CHAINED || n + i * GROUP >= count) continue;
            UNROLL for (int pass = 0; pass < PASSES; pass++) {
                atomic_inc(own + pass * DIGITS + (keys[i] >> 8 * pass & 255));
            }
        }
    }
    uint bytes = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        bytes |= ((differences >> 8 * pass & 255) != 0) << pass;
    }
    atomic_or(&own_varying, bytes);
    barrier(CLK_LOCAL_MEM_FENCE);

    __global uint *state = BUFFER(state);
    if (me == 0) atomic_or(state, own_varying);
    for (int n = me; CHAINED && n < PASSES * DIGITS; n += GROUP) {
        if (own[n]) atomic_add(state + TOTALS_START + row * PASSES * DIGITS + n, own[n]);
    }
}
