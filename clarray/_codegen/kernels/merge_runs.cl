// Merges each pair of sorted runs of `width` in each row, for rows that are longer than a tile.
// With TRACKED, each value's first position in its row moves with it.

KERNEL(merge_runs) {
    const long length = args.length, chunks = (length + CHUNK - 1) / CHUNK, item = get_global_id(0);
    if (item >= args.rows * chunks) return;
    const long row = item / chunks * length, first = item % chunks * CHUNK;
    __global const Item *values = BUFFER(values);
    __global const long *origins = BUFFER(origins);
    __global Item *sorted = BUFFER(sorted);
    __global long *sorted_origins = BUFFER(sorted_origins);
    Item items[CHUNK];
    long sources[CHUNK];
    const long begin = first - first % (2 * args.width);
    merge(values + row, length, args.width, begin, first, items, sources);
    UNROLL for (int i = 0; i < CHUNK; i++) {
        if (first + i >= length) continue;
        if (KEEPS_VALUES) sorted[row + first + i] = items[i];
        if (TRACKED) sorted_origins[row + first + i] = origins[row + sources[i]];
    }
}
