// Copies a batch of matrices into rows that the product can read, `pitch` apart.
// LANES work-items share a piece of a row. If ADDS_TURNED_ROWS, each row is followed by i times it.

#define PIECE (COPIES * LANES)

KERNEL(pack) {
    const uint team = get_global_id(0) / LANES, pieces = (args.inner + PIECE - 1) / PIECE;
    const uint row = team / pieces, outer = args.outer;
    if (row >= args.rows) return;
    __global const Element *from = MATRIX(a, row / outer) + row % outer * args.outer_stride;
    __global Element *to = BUFFER(out);
    to += row * args.pitch * (1 + ADDS_TURNED_ROWS);
    const long first = (long)(team % pieces) * PIECE + get_local_id(0) % LANES;
    Element held[COPIES];
    UNROLLED (int n = 0; n < COPIES; n++)
        held[n] = from[min(first + n * LANES, args.inner - 1) * args.inner_stride];
    UNROLLED (int n = 0; n < COPIES; n++) {
        const long at = first + n * LANES;
        if (at < args.inner) {
            to[at] = held[n];
#if ADDS_TURNED_ROWS
            to[args.pitch + at] = (Element){-held[n].im, held[n].re};
#endif
        }
    }
}
