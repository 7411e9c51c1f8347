// The least and the greatest integer in each part of an array. Each group takes one part, `span`
// elements long. A read past its end is moved back, since repeats change no extreme.

#define BATCH 16

KERNEL(extremes) {
    __global const Item *values = BUFFER(values);
    values += get_group_id(0) * args.span;
    __local Total room[SCAN_ROOM];
    const int length = min(args.span, args.length - (long)get_group_id(0) * args.span);
    Item least = values[0], greatest = least;
    int start = 0;
#if GROUP == 1
    Lanes lows = least, highs = least;
    for (; start + LANES <= length; start += LANES) {
        lows = min(lows, LOAD(values + start));
        highs = max(highs, LOAD(values + start));
    }
    Item ends[2 * LANES];
    STORE(lows, ends);
    STORE(highs, ends + LANES);
    for (int i = 0; i < 2 * LANES; i++) {
        least = min(least, ends[i]);
        greatest = max(greatest, ends[i]);
    }
#endif
    for (start += get_local_id(0); start < length; start += BATCH * GROUP) {
        Item items[BATCH];  // The loads go out together.
        UNROLL for (int i = 0; i < BATCH; i++) {
            items[i] = values[min(start + i * GROUP, length - 1)];
        }
        UNROLL for (int i = 0; i < BATCH; i++) {
            least = min(least, items[i]);
            greatest = max(greatest, items[i]);
        }
    }
    Total before, all;
    group_scan((Total)(least, greatest), &before, &all, room);
    if (get_local_id(0) == 0) ((__global Total *)BUFFER(extremes))[get_group_id(0)] = all;
}
