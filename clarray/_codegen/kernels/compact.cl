// Writes the values where a mask is true, in order; or with POSITIONS their positions. `counts`
// is mask_count's result.

#if POSITIONS
#define CHOSEN(n) (n)
#else
#define CHOSEN(n) ((__global const Item *)BUFFER(values))[n]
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
    __global Item *next = (__global Item *)BUFFER(results) + all;
#if GROUP == 1
    // The inner loop's end is mispredicted, so it should come seldom.
    for (long start = part * args.span; start < end; start += 64) {
        ulong marks = 0;
        #pragma unroll
        for (int i = 0; i < 64; i += 16) marks |= (ulong)marks_at(mask, start + i, end) << i;
        for (; marks; marks &= marks - 1) *next++ = CHOSEN(start + LOWEST_BIT(marks));
    }
#else
    // A list of the tile's true elements lets neighbouring work-items write neighbouring results.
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
                items[i] = CHOSEN(start + list[min(n + i * GROUP, found - 1)]);
            }
            UNROLL for (int i = 0; i < 4; i++) {
                if (n + i * GROUP < found) next[n + i * GROUP] = items[i];
            }
        }
        next += found;
    }
#endif
}
