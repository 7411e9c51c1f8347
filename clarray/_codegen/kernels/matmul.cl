// A batch of matrix products with any strides, into a dense result.
//
// A group of SIDE x SIDE work-items makes one square tile, each work-item holding MICRO x MICRO
// sums. The operands pass through local memory, DEPTH terms at a time, and the next terms are on
// their way while these are multiplied.

#define TILE (SIDE * MICRO)
#define SHARE (DEPTH * TILE / (SIDE * SIDE))
#define UNROLLED _Pragma("unroll") for
#define add_product(a, b, sum) add(sum, multiply(a, b))

// A work-item's lines of the tile come in runs of four, each one read from local memory at once.
#define LINE(member, n) ((n) / 4 * 4 * SIDE + 4 * (member) + (n) % 4)

// Which term and line a work-item fetches as its nth. Its neighbours fetch what is next in memory.
#define TERM_OF(n, terms_adjoin) \
    (terms_adjoin ? id % DEPTH : id / TILE + (n) * (SIDE * SIDE / TILE))
#define LINE_OF(n, terms_adjoin) \
    (terms_adjoin ? id / DEPTH + (n) * (SIDE * SIDE / DEPTH) : id % TILE)

static inline void fetch(
    Item held[SHARE], __global const Item *matrix, int lines, int terms, long line_stride,
    long term_stride, bool terms_adjoin
) {
    const int id = get_local_id(0);
    matrix += LINE_OF(0, terms_adjoin) * line_stride + TERM_OF(0, terms_adjoin) * term_stride;
    const long step = terms_adjoin ? SIDE * SIDE / DEPTH * line_stride
                                   : SIDE * SIDE / TILE * term_stride;
    UNROLLED (int n = 0; n < SHARE; n++, matrix += step) {
        const bool is_inside = TERM_OF(n, terms_adjoin) < terms && LINE_OF(n, terms_adjoin) < lines;
        held[n] = is_inside ? *matrix : ZERO;
    }
}

KERNEL(matmul) {
    __global const Item *a = BUFFER(a), *b = BUFFER(b);
    __global Item *product = BUFFER(product);
    const long rows = args.rows, columns = args.columns, terms = args.terms;
    const long a_batch = args.a_batch, a_row = args.a_row, a_term = args.a_term;
    const long b_batch = args.b_batch, b_term = args.b_term, b_column = args.b_column;
    __local Item left[DEPTH][TILE + 4] __attribute__((aligned(16)));
    __local Item right[DEPTH][TILE + 4] __attribute__((aligned(16)));
    const long across = (columns + TILE - 1) / TILE, down = (rows + TILE - 1) / TILE;
    const long tile = get_group_id(0), batch = tile / across / down;
    const long row = tile / across % down * TILE, column = tile % across * TILE;
    const int height = min(rows - row, (long)TILE), width = min(columns - column, (long)TILE);
    const int id = get_local_id(0), x = id % SIDE, y = id / SIDE;
    a += batch * a_batch + row * a_row;
    b += batch * b_batch + column * b_column;

    Item sums[MICRO][MICRO], of_a[SHARE], of_b[SHARE];
    UNROLLED (int n = 0; n < MICRO * MICRO; n++) sums[n / MICRO][n % MICRO] = ZERO;
    for (long done = 0; done < terms + DEPTH; done += DEPTH) {
        const int depth = min(terms - done, (long)DEPTH);
        fetch(of_a, a + done * a_term, height, depth, a_row, a_term, A_TERMS_ADJOIN);
        fetch(of_b, b + done * b_term, width, depth, b_column, b_term, B_TERMS_ADJOIN);
        if (done) {
            UNROLLED (int term = 0; term < DEPTH; term++) {
                UNROLLED (int n = 0; n < MICRO * MICRO; n++) {
                    const int i = n / MICRO, j = n % MICRO;
                    const Item factor = left[term][LINE(y, i)], other = right[term][LINE(x, j)];
                    sums[i][j] = ADD_PRODUCT(factor, other, sums[i][j]);
                }
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLLED (int n = 0; n < SHARE; n++) {
            left[TERM_OF(n, A_TERMS_ADJOIN)][LINE_OF(n, A_TERMS_ADJOIN)] = of_a[n];
            right[TERM_OF(n, B_TERMS_ADJOIN)][LINE_OF(n, B_TERMS_ADJOIN)] = of_b[n];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    product += (batch * rows + row) * columns + column;
    UNROLLED (int n = 0; n < MICRO * MICRO; n++) {
        const int i = LINE(y, n / MICRO), j = LINE(x, n % MICRO);
        if (i < height && j < width) product[i * columns + j] = sums[n / MICRO][n % MICRO];
    }
}
