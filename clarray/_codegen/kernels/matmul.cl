// A batch of matrix products into a dense result. A group makes one tile of ROWS x COLUMNS, from
// all the terms or from one span of them. matmul_fma.cl or matmul_mma.cl does the arithmetic.
//
// The operands pass through a ring of STAGES buffers in local memory, DEPTH terms to a stage, and
// later stages are on their way while one is multiplied. They go there straight if IS_ASYNC, and
// otherwise wait in registers.

// Tiles are taken column by column within a band of this many rows, which then stays in the cache.
#define BAND 8

// One operand's side of a tile. All but the first three members are constants.
typedef struct {
    __global const Element *next;
    long pitch;  // Between lines if the terms adjoin, and otherwise between terms.
    int lines_inside, lines, run;
    bool terms_adjoin;
} Panel;

// A stage is copied in runs of elements, and neighbouring work-items take neighbouring runs.
// Where that transposes the stage, more than eight in a row would meet in the same banks.
#define INNER(p) ((p).terms_adjoin ? DEPTH : (p).lines)
#define OUTER(p) ((p).terms_adjoin ? (p).lines : DEPTH)
#define ABREAST(p) LESSER(INNER(p) / (p).run, (p).terms_adjoin && !KEEPS_ORIENTATION ? 8 : GROUP)
#define COPIES_ALONG(p) (INNER(p) / (p).run / ABREAST(p))
#define COPIES(p) (COPIES_ALONG(p) * GREATER(OUTER(p) * ABREAST(p) / GROUP, 1))
#define MOST_COPIES(lines) GREATER((lines) * DEPTH / GROUP, DEPTH / 8)

// Where a work-item's first copy is, and how far from that its nth: as (inner, outer).
INLINE int2 first_copy(Panel p, uint id) {
    return (int2)(id % ABREAST(p) * p.run, id / ABREAST(p));
}

INLINE int2 nth_copy(Panel p, int n) {
    const int along = n % COPIES_ALONG(p), down = n / COPIES_ALONG(p);
    return (int2)(along * ABREAST(p) * p.run, down * (GROUP / ABREAST(p)));
}

INLINE bool has_copies(Panel p, int id) {
    return GROUP / ABREAST(p) <= OUTER(p) || first_copy(p, id).y < OUTER(p);
}

INLINE int place_of_copy(Panel p, int id, int n) {
    const int2 at = first_copy(p, id) + nth_copy(p, n);
    return p.terms_adjoin ? place(at.y, at.x, p.lines, true) : place(at.x, at.y, p.lines, false);
}

INLINE Panel panel(
    __global const Element *matrix, long pitch, long line, long term, long all_lines, int lines,
    int run, bool terms_adjoin, int id
) {
    Panel p = {matrix, pitch, min(all_lines - line, (long)lines), lines, run, terms_adjoin};
    const int2 first = first_copy(p, id);
    p.next += ((terms_adjoin ? line : term) + first.y) * pitch;
    p.next += (terms_adjoin ? term : line) + first.x;
    return p;
}

// Starts to copy a run, of which only the first `inside` elements exist. The rest become zeros.
INLINE void start_copy(
    __local Element *to, Element *held, __global const Element *from, int run, int inside
) {
#if IS_ASYNC
#define COPY(cache, bytes) \
    asm volatile("cp.async." cache ".shared.global.L2::128B [%0], [%1], " #bytes ", %2;" \
        :: "r"((uint)(size_t)to), "l"(from), "r"(inside * (int)sizeof(Element)) : "memory")
    if (run * sizeof(Element) == 16) COPY("cg", 16);
    else if (run * sizeof(Element) == 8) COPY("ca", 8);
    else COPY("ca", 4);
#else
    const Element nothing = {0};
    *held = inside ? *from : nothing;
#endif
}

INLINE void start_copies(
    Panel p, __local Element *stage, Element *held, int id, int terms_inside, bool is_whole
) {
    if (!has_copies(p, id)) return;
    const int2 size = p.terms_adjoin ? (int2)(terms_inside, p.lines_inside)
                                     : (int2)(p.lines_inside, terms_inside);
    const int2 room = size - first_copy(p, id);
    UNROLLED (int n = 0; n < COPIES(p); n++) {
        const int2 at = nth_copy(p, n);
        const int inside = is_whole ? p.run
                         : p.run == 1 ? at.y < room.y && at.x < room.x
                         : at.y < room.y ? clamp(room.x - at.x, 0, p.run) : 0;
        __global const Element *from = p.next + at.y * p.pitch + at.x;
        start_copy(stage + place_of_copy(p, id, n), held + n, from, p.run, inside);
    }
}

INLINE void finish_copies(Panel p, __local Element *stage, const Element *held, int id) {
    if (!has_copies(p, id)) return;
    UNROLLED (int n = 0; n < COPIES(p); n++) stage[place_of_copy(p, id, n)] = held[n];
}

typedef struct {
    Panel a, b;
    __local Element *left, *right;
    int unfetched;  // Terms.
    int stage;  // The one that is being multiplied.
} Ring;

typedef struct { Element a[MOST_COPIES(ROWS)], b[MOST_COPIES(COLUMNS)]; } Held;

#define LEFT(ring) ((ring)->left + (ring)->stage * STAGE_SIZE(ROWS))
#define RIGHT(ring) ((ring)->right + (ring)->stage * STAGE_SIZE(COLUMNS))

// Starts to fill the present stage with the next terms, and moves on to the stage after it.
INLINE void refill(Ring *ring, Held *held, int id) {
    const int terms = ring->unfetched;
    if (terms >= DEPTH && ring->a.lines_inside == ROWS && ring->b.lines_inside == COLUMNS) {
        start_copies(ring->a, LEFT(ring), held->a, id, terms, true);
        start_copies(ring->b, RIGHT(ring), held->b, id, terms, true);
    } else if (terms > 0) {
        start_copies(ring->a, LEFT(ring), held->a, id, terms, false);
        start_copies(ring->b, RIGHT(ring), held->b, id, terms, false);
    }
#if IS_ASYNC
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
    ring->a.next += DEPTH * (A_TERMS_ADJOIN ? 1 : ring->a.pitch);
    ring->b.next += DEPTH * (B_TERMS_ADJOIN ? 1 : ring->b.pitch);
    ring->unfetched -= DEPTH;
    ring->stage = ring->stage == STAGES - 1 ? 0 : ring->stage + 1;
}

// Waits until the next stage is full, and until the whole group has read the present one.
INLINE void await_stage(const Ring *ring, const Held *held, int id) {
#if IS_ASYNC
    asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 2) : "memory");
#else
    finish_copies(ring->a, ring->left + (1 - ring->stage) * STAGE_SIZE(ROWS), held->a, id);
    finish_copies(ring->b, ring->right + (1 - ring->stage) * STAGE_SIZE(COLUMNS), held->b, id);
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Neighbouring results, which are stored at once.
typedef union { Result results[RESULT_RUN]; RESULT_WORDS words; } ResultRun;

KERNEL(matmul) {
    __local Element left[STAGES * STAGE_SIZE(ROWS)] __attribute__((aligned(128)));
    __local Element right[STAGES * STAGE_SIZE(COLUMNS)] __attribute__((aligned(128)));
    const int id = get_local_id(0);
    const long rows = args.rows, columns = args.columns;
    const uint across = (columns + COLUMNS - 1) / COLUMNS, down = (rows + ROWS - 1) / ROWS;
    const uint group = get_group_id(0), matrix = group / (across * down);
    const uint tile = group % (across * down), batch = matrix % (uint)args.batches;
    const uint band = tile / (BAND * across) * BAND, in_band = tile - band * across;
    const uint band_rows = min(down - band, (uint)BAND);
    const long row = (long)(band + in_band % band_rows) * ROWS;
    const long column = (long)(in_band / band_rows) * COLUMNS;
    const long term = matrix / (uint)args.batches * args.span;
    const int my_terms = min(args.terms - term, args.span);

    Ring ring = {
        panel(MATRIX(a, batch), args.a_pitch, row, term, rows, ROWS, A_RUN, A_TERMS_ADJOIN, id),
        panel(MATRIX(b, batch), args.b_pitch, column, term, columns, COLUMNS, B_RUN,
              B_TERMS_ADJOIN, id),
        left, right, my_terms, 0,
    };
    Held held;
    Factors factors[2];
    Item sums[SUMS];
    UNROLLED (int n = 0; n < SUMS; n++) sums[n] = ZERO;
    _Pragma("unroll 1") for (int n = 0; n < STAGES - 1; n++) refill(&ring, &held, id);
    await_stage(&ring, &held, id);
    refill(&ring, &held, id);
    // Each step's factors are read during the step before it.
    read_factors(factors, LEFT(&ring), RIGHT(&ring), id, 0);
    _Pragma("unroll 1") for (int done = 0; done < my_terms; done += DEPTH) {
        UNROLLED (int step = 1; step <= DEPTH / STEP; step++) {
            if (step == DEPTH / STEP) {
                await_stage(&ring, &held, id);
                refill(&ring, &held, id);
            }
            read_factors(factors + step % 2, LEFT(&ring), RIGHT(&ring), id, step * STEP % DEPTH);
            accumulate(sums, factors + 1 - step % 2);
        }
    }

    const int my_row = row_of(id, 0), my_column = column_of(id, 0);
    __global Result *product = BUFFER(out);
    product += (matrix * rows + row + my_row) * columns + column + my_column;
    UNROLLED (int n = 0; n < SUMS; n += RESULT_RUN) {
        const int i = row_of(0, n), j = column_of(0, n);
        ResultRun run;
        UNROLLED (int k = 0; k < RESULT_RUN; k++) run.results[k] = result_of(sums[n + k]);
        if (i < ring.a.lines_inside - my_row && j < ring.b.lines_inside - my_column)
            *(__global RESULT_WORDS *)(product + i * columns + j) = run.words;
    }
}
