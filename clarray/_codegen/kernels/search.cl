// Where each value belongs in a sorted table: before its equals, or with RIGHT after them.
// A work-item does BATCH searches in step and without branches, so that their loads overlap.

// Moves each of `lows` on by `step`, if the entry `ahead` of it comes before its value's place.
static inline void advance(
    __global const Item *table, const Item *items, Position *lows, Position ahead, Position step
) {
    Item entries[BATCH];
    #pragma unroll
    for (int i = 0; i < BATCH; i++) entries[i] = table[lows[i] + ahead];
#if IN_VECTORS  // A CPU's compiler makes branches of the scalar form.
#define ENTRIES vload16(0, entries)
#define ITEMS vload16(0, items)
    const uint16 is_passed =
        convert_uint16(RIGHT ? ~REAL_PRECEDES(ITEMS, ENTRIES) : REAL_PRECEDES(ENTRIES, ITEMS));
    vstore16(vload16(0, lows) + (is_passed & step), 0, lows);
#else
    #pragma unroll
    for (int i = 0; i < BATCH; i++) {
        const Item entry = entries[i], item = items[i];
        if (RIGHT ? !precedes(item, entry) : precedes(entry, item)) lows[i] += step;
    }
#endif
}

KERNEL(search) {
    __global const Item *table = BUFFER(table), *values = BUFFER(values);
    __global long *places = BUFFER(places);
    const long first = get_group_id(0) * GROUP * BATCH + get_local_id(0);
    Item items[BATCH];
    Position lows[BATCH];
    #pragma unroll
    for (int i = 0; i < BATCH; i++) {
        items[i] = values[min(first + i * GROUP, args.count - 1)];
        lows[i] = 0;
    }
    for (Position left = args.length; left > 1; left -= left / 2) {
        advance(table, items, lows, left / 2, left / 2);
    }
    advance(table, items, lows, 0, 1);
    #pragma unroll
    for (int i = 0; i < BATCH; i++) {
        if (first + i * GROUP < args.count) places[first + i * GROUP] = lows[i];
    }
}
