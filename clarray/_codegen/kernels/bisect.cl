// Where each value belongs in a sorted table: before its equals, or with RIGHT after them.
// A work-item does BATCH searches in step and without branches, so that their loads overlap.

static inline bool is_passed_by(Item entry, Item item) {
    return RIGHT ? !precedes(item, entry) : precedes(entry, item);
}

static inline Position place_of(Item item, __global const Item *table, Position length) {
    Position low = 0;
    while (low < length) {
        const Position middle = low + (length - low) / 2;
        if (is_passed_by(table[middle], item)) low = middle + 1;
        else length = middle;
    }
    return low;
}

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
        if (is_passed_by(entries[i], items[i])) lows[i] += step;
    }
#endif
}

// The number of the work-item's `i`th value.
#define NTH(i) ((long)get_group_id(0) * GROUP * BATCH + get_local_id(0) + (i) * GROUP)

// Loads the work-item's share of `count` values, and finds their places.
static inline void bisect(
    __global const Item *table, long length, __global const Item *values, long count, Item *items,
    Position *places
) {
    #pragma unroll
    for (int i = 0; i < BATCH; i++) items[i] = values[min((long)NTH(i), count - 1)];
    Position low = 0, high = length;
#if IN_VECTORS
    // Values often come in order. Then the places of the two ends leave little to search.
    bool is_rising = true;
    #pragma unroll
    for (int i = 1; i < BATCH; i++) is_rising &= items[i - 1] <= items[i];
    if (is_rising) {
        low = place_of(items[0], table, length);
        high = low + place_of(items[BATCH - 1], table + low, length - low);
    }
#endif
    #pragma unroll
    for (int i = 0; i < BATCH; i++) places[i] = low;
    for (Position left = high - low; left > 1; left -= left / 2) {
        advance(table, items, places, left / 2, left / 2);
    }
    if (low < high) advance(table, items, places, 0, 1);
}
