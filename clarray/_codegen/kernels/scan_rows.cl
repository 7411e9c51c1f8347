// A running `combine` along the rows of a dense array, taken as one long line in which each row is
// a run. With HEADED, a run also starts in each column where `heads` is set.
//
// Each group takes `span` items, a tile at a time. If spans start inside rows, a launch with TOTALS
// first writes each span's total, and one with CARRIES starts from those before its own. The order
// of the operations depends on the shape alone, so every launch gives the same bits.

#define TILE (GROUP * ITEMS)

KERNEL(scan_rows) {
    __global const Source *values = BUFFER(values);
    __global const uchar *heads = BUFFER(heads);
    __global Item *results = BUFFER(results);
    __global Total *totals = BUFFER(totals);
    const long size = args.size, length = args.length, span = args.span;
    __local Item tile[TILE];  // ITEMS is odd, which spreads the work-items over the banks.
    __local Total room[SCAN_ROOM];
    const int me = get_local_id(0), part = get_group_id(0);
    Total carry = nothing(), before, all;
#if CARRIES
    const int share = (part + GROUP - 1) / GROUP;
    for (int n = me * share; n < min(me * share + share, part); n++) carry = join(carry, totals[n]);
    group_scan(carry, &before, &all, room);
    carry = all;
#endif
    const long end = min(part * span + span, size), advance = TILE % length;
    long first_column = (part * span + me * ITEMS) % length;
    for (long start = part * span; start < end; start += TILE) {
        const int filled = min(end - start, (long)TILE);
        Item items[ITEMS];
        UNROLL for (int i = 0; i < ITEMS; i++) {
            items[i] = values[start + min(i * GROUP + me, filled - 1)];
        }
        UNROLL for (int i = 0; i < ITEMS; i++) tile[i * GROUP + me] = items[i];
        barrier(CLK_LOCAL_MEM_FENCE);

        // Only the last tile has padding, and nothing that follows from it is used.
        int to_row_end = first_column ? min(length - first_column, (long)ITEMS) : 0;
        int first_head = ITEMS;
        long column = first_column;
        UNROLL for (int i = 0; i < ITEMS; i++) {
            const bool is_head = i == to_row_end || (HEADED && heads[column]);
            if (i == to_row_end) to_row_end += min(length, (long)ITEMS);
            if (HEADED && ++column == length) column = 0;
            if (is_head) first_head = min(first_head, i);
            const Item item = tile[me * ITEMS + i];
            items[i] = i == 0 || is_head ? item : combine(items[max(i - 1, 0)], item);
        }
        const Total own = {items[ITEMS - 1], first_head < ITEMS ? HAS_HEAD : CONTINUES};
        group_scan(own, &before, &all, room);
        before = join(carry, before);
        carry = join(carry, all);
        first_column += advance - (first_column + advance < length ? 0 : length);
#if !TOTALS
        UNROLL for (int i = 0; i < ITEMS; i++) {
            tile[me * ITEMS + i] = i < first_head ? combine(before.value, items[i]) : items[i];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int i = 0; i < ITEMS; i++) {
            if (i * GROUP + me < filled) results[start + i * GROUP + me] = tile[i * GROUP + me];
        }
#endif
    }
    if (TOTALS && me == 0) totals[part] = carry;
}
