// One pass of a stable merge sort of each row. Each work-item writes CHUNK results.
//
// With FIRST it sorts its own chunk. Otherwise it merges two sorted runs of `width`, starting
// where a binary search finds that its chunk begins in each. With TRACKED, each value's original
// position in its row moves with it.

KERNEL(sort) {
    __global const Item *values = BUFFER(values);
    __global Item *sorted = BUFFER(sorted);
    __global long *origins = BUFFER(origins), *sorted_origins = BUFFER(sorted_origins);
    const long rows = args.rows, length = args.length, width = args.width;
    const long chunks = (length + CHUNK - 1) / CHUNK, item = get_global_id(0);
    if (item >= rows * chunks) return;
    const long row = item / chunks * length, first = item % chunks * CHUNK;
    const int count = min((long)CHUNK, length - first);
    values += row;
#if FIRST
    Item own[CHUNK];
    for (int n = 0; n < CHUNK; n++) own[n] = values[first + min(n, count - 1)];
    for (int n = 0; n < CHUNK; n++) {
        int rank = 0;
        for (int other = 0; other < CHUNK; other++) {
            const bool is_before =
                other < n ? !precedes(own[n], own[other]) : precedes(own[other], own[n]);
            rank += other < count && is_before;
        }
        if (n >= count) continue;
        sorted[row + first + rank] = own[n];
        if (TRACKED) sorted_origins[row + first + rank] = first + n;
    }
#else
    const long begin = first & ~(2 * width - 1);
    const long middle = min(begin + width, length), end = min(middle + width, length);
    const long written = first - begin;
    long low = max(written - (end - middle), 0L), high = min(written, middle - begin);
    while (low < high) {
        const long taken = (low + high) / 2;
        if (precedes(values[middle + written - taken - 1], values[begin + taken])) high = taken;
        else low = taken + 1;
    }
    long left = begin + low, right = middle + written - low;
    for (int n = 0; n < count; n++) {
        const bool takes_right =
            left == middle || (right < end && precedes(values[right], values[left]));
        const long source = takes_right ? right++ : left++;
        sorted[row + first + n] = values[source];
        if (TRACKED) sorted_origins[row + first + n] = origins[row + source];
    }
#endif
}
