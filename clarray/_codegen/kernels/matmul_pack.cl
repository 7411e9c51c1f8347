// Copies a batch of matrices into rows that the product can read, `pitch` apart.
// LANES work-items share a piece of a row.

#define PIECE (4 * LANES)

KERNEL(pack) {
    const uint team = get_global_id(0) / LANES, pieces = (args.inner + PIECE - 1) / PIECE;
    const uint row = team / pieces, outer = args.outer;
    if (row >= args.rows) return;
    __global const Element *from = MATRIX(a, row / outer) + row % outer * args.outer_stride;
    __global Element *to = (__global Element *)BUFFER(packed) + row * args.pitch;
    const long first = (long)(team % pieces) * PIECE + get_local_id(0) % LANES;
    Element held[4];
    UNROLLED (int n = 0; n < 4; n++)
        held[n] = from[min(first + n * LANES, args.inner - 1) * args.inner_stride];
    UNROLLED (int n = 0; n < 4; n++)
        if (first + n * LANES < args.inner) to[first + n * LANES] = held[n];
}
