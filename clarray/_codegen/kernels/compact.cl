// Moves items between `wide`, where a mask is true, and `narrow`, where they lie in order: into the
// first if it SPREADS, and else out of it. With POSITIONS the items are their own positions.
// `counts` is mask_count's result.

#define WIDE(n) ((__global Item *)BUFFER(wide))[n]
#if SPREADS
#define TAKE(k, n) next[k]
#define PUT(k, n, item) WIDE(n) = item
#else
#define PUT(k, n, item) next[k] = item
#if POSITIONS
#define TAKE(k, n) (n)
#else
#define TAKE(k, n) WIDE(n)
#endif
#endif
#define TILE (16 * GROUP)

KERNEL(compact) {
    __global const uchar *mask = BUFFER(mask);
    __global const long *counts = BUFFER(counts);
    __local Position room[SCAN_ROOM];
    const int me = get_local_id(0);
    const long part = get_group_id(0), end = min((part + 1) * args.span, args.length);
    Position earlier = 0, before, all;
    for (int n = me; n < part; n += GROUP) earlier += counts[n];
    group_scan(earlier, &before, &all, room);
    __global Item *next = (__global Item *)BUFFER(narrow) + all;
#if GROUP == 1
    // The inner loop's end is mispredicted, so it should come seldom.
    for (long start = part * args.span; start < end; start += 64) {
        ulong marks = 0;
        #pragma unroll
        for (int i = 0; i < 64; i += 16) marks |= (ulong)marks_at(mask, start + i, end) << i;
        for (; marks; marks &= marks - 1, next++) {
            const long n = start + LOWEST_BIT(marks);
            PUT(0, n, TAKE(0, n));
        }
    }
#else
    // A list of the tile's true elements lets neighbouring work-items move neighbouring items.
    __local ushort list[TILE];
    for (long start = part * args.span; start < end; start += TILE) {
        uint marks = marks_at(mask, start + 16 * me, end);
        barrier(CLK_LOCAL_MEM_FENCE);
        group_scan(popcount(marks), &before, &all, room);
        int slot = before;
        for (; marks; marks &= marks - 1) list[slot++] = 16 * me + LOWEST_BIT(marks);
        barrier(CLK_LOCAL_MEM_FENCE);
        const int found = all;
        for (int n = me; n < found; n += 4 * GROUP) {
            Item items[4];  // The loads go out together.
            UNROLL for (int i = 0; i < 4; i++) {
                const int k = min(n + i * GROUP, found - 1);
                items[i] = TAKE(k, start + list[k]);
            }
            UNROLL for (int i = 0; i < 4; i++) {
                const int k = n + i * GROUP;
                if (k < found) PUT(k, start + list[k], items[i]);
            }
        }
        next += found;
    }
#endif
}
