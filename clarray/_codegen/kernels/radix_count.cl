// Counts each digit of one pass in each tile, into counts[row][digit][tile].

KERNEL(radix_count) {
    __local uint own[DIGITS];
    const int me = get_local_id(0), pass = args.pass;
    const uint needed = needed_passes(BUFFER(state));
    if (!(needed >> pass & 1)) return;
    const long row = get_group_id(0) / args.tiles, tile = get_group_id(0) - row * args.tiles;
    __global const Item *values = BUFFER(values);
    if (passes_before(pass, needed)) values = READ_BY(pass, needed, BUFFER(first), BUFFER(second));
    values += row * args.length + tile * TILE;
    for (int digit = me; digit < DIGITS; digit += GROUP) own[digit] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    const int filled = min(args.length - tile * TILE, (long)TILE);
    for (int n = me; n < filled; n += GROUP) atomic_inc(own + digit_of(values[n], pass));
    barrier(CLK_LOCAL_MEM_FENCE);
    __global Position *counts = BUFFER(counts);
    for (int digit = me; digit < DIGITS; digit += GROUP) {
        counts[(row * DIGITS + digit) * args.tiles + tile] = own[digit];
    }
}
