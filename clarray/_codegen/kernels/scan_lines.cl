// A running `combine` along the middle axis of a dense (outer, length, inner) array. With HEADED
// the run starts over at each position on a line where `heads` is set.
//
// Each work-item takes one chunk of one line. With TOTALS it writes only the chunk's total, and
// whether it has a head. Those are scanned, and a second launch starts each chunk from the total
// before it. A chunk goes in blocks, each scanned by itself and then joined to the carry: that
// keeps long sums accurate, and lets the blocks' operations overlap.

KERNEL(scan_lines) {
    const long item = get_global_id(0), inner = IS_INNERMOST ? 1 : args.inner;
    if (item >= args.lines * args.chunks) return;
    const long piece = item / inner, across = item - piece * inner;
    const long outer = piece / args.chunks, part = piece - outer * args.chunks;
    const long first = part * args.chunk, count = min(args.chunk, args.length - first);
    const long start = (outer * args.length + first) * inner + across;
    __global const Source *values = (__global const Source *)BUFFER(values) + start;
    __global const uchar *heads = (__global const uchar *)BUFFER(heads) + (HEADED ? first : 0);
    __global Item *results = (__global Item *)BUFFER(results) + (TOTALS ? item : start);
    __global const Item *carries = BUFFER(carries);

    bool has_carry = !TOTALS && part > 0, has_head = false;
    Item carry = has_carry ? carries[item - inner] : ZERO;
    long n = 0;
    for (; !HEADED && n + BLOCK <= count; n += BLOCK) {
        Item runs[BLOCK];
        #pragma unroll
        for (int i = 0; i < BLOCK; i++) runs[i] = values[(n + i) * inner];
        #pragma unroll
        for (int i = 0; i < BLOCK; i++) {
            if (i > 0) runs[i] = combine(runs[i - 1], runs[i]);
            if (!TOTALS) results[(n + i) * inner] = has_carry ? combine(carry, runs[i]) : runs[i];
        }
        carry = has_carry ? combine(carry, runs[BLOCK - 1]) : runs[BLOCK - 1];
        has_carry = true;
    }
    for (; n < count; n++) {
        const Item value = values[n * inner];
        const bool is_head = HEADED && heads[n];
        carry = has_carry && !is_head ? combine(carry, value) : value;
        if (!TOTALS) results[n * inner] = carry;
        has_carry = true;
        has_head |= is_head;
    }
#if TOTALS
    *results = carry;
    __global uchar *chunk_heads = BUFFER(chunk_heads);
    if (HEADED && outer == 0 && across == 0) chunk_heads[part] = has_head;
#endif
}
