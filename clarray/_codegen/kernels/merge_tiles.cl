// A stable merge sort in local memory. A group takes `rows_per_tile` whole rows, or else one of the
// `pieces` of a row that is longer than a tile. With TRACKED it also writes where in its row each
// value came from.

#define TILE (GROUP * CHUNK)

KERNEL(merge_tiles) {
    __local Item tile[TILE];  // CHUNK is odd, which spreads the work-items over the banks.
    __local ushort tile_origins[TRACKED ? TILE : 1];
    const int me = get_local_id(0);
    const long band = get_group_id(0) / args.pieces, first_row = band * args.rows_per_tile;
    const long skipped = (get_group_id(0) - band * args.pieces) * TILE;
    const long start = first_row * args.length + skipped;
    const int length = min(args.length - skipped, (long)TILE);
    const int rows = min(args.rows - first_row, args.rows_per_tile), filled = rows * length;
    __global const Item *values = (__global const Item *)BUFFER(values) + start;
    Item items[CHUNK];
    UNROLL for (int i = 0; i < CHUNK; i++) items[i] = values[min(i * GROUP + me, filled - 1)];
    UNROLL for (int i = 0; i < CHUNK; i++) tile[i * GROUP + me] = items[i];
    barrier(CLK_LOCAL_MEM_FENCE);

    // Each work-item sorts a chunk of a row by exchanging neighbours.
    const int chunks = (length + CHUNK - 1) / CHUNK, chunk = me % chunks, first = chunk * CHUNK;
    const int row = min(me / chunks, rows - 1) * length;
    const int count = me / chunks < rows ? min(CHUNK, length - first) : 0;
    int origins[CHUNK];
    UNROLL for (int i = 0; i < CHUNK; i++) {
        if (i < count) items[i] = tile[row + first + i];
        origins[i] = first + i;
    }
    UNROLL for (int round = 0; round < CHUNK; round++) {
        UNROLL for (int i = round % 2; i + 1 < CHUNK; i += 2) {
            const bool swaps = (i + 1 < count) & precedes(items[i + 1], items[i]);
            const Item item = items[i];
            const int origin = origins[i];
            items[i] = swaps ? items[i + 1] : item;
            items[i + 1] = swaps ? item : items[i + 1];
            origins[i] = swaps ? origins[i + 1] : origin;
            origins[i + 1] = swaps ? origin : origins[i + 1];
        }
    }

    for (int run = 1;; run *= 2) {  // Counted in chunks.
        UNROLL for (int i = 0; i < CHUNK; i++) {
            if (i < count) tile[row + first + i] = items[i];
            if (TRACKED && i < count) tile_origins[row + first + i] = origins[i];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (run >= chunks) break;
        merge(tile + row, length, run * CHUNK, (chunk & -2 * run) * CHUNK, first, items, origins);
        UNROLL for (int i = 0; TRACKED && i < CHUNK; i++) {
            origins[i] = tile_origins[row + origins[i]];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    __global Item *sorted = BUFFER(sorted);
    __global long *sorted_origins = BUFFER(sorted_origins);
    for (int n = me; n < filled; n += GROUP) {
        if (KEEPS_VALUES) sorted[start + n] = tile[n];
        if (TRACKED) sorted_origins[start + n] = skipped + tile_origins[n];
    }
}
