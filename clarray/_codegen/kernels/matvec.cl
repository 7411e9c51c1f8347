// A batch of matrices, each times a vector, from all the terms or from one span of them.
// Without a vector it adds up each line, which is how the spans of any product are joined.
//
// LANES work-items share a line's terms. Neighbouring ones read neighbouring runs of RUN elements.

#define WIDTH (GROUP / LANES)
#define MY_LINES (TERMS_ADJOIN ? 1 : RUN)
#define MY_TERMS (TERMS_ADJOIN ? RUN : 1)
// So many reads are under way at once.
#define BURST 4

typedef union { RUN_WORDS words; Element elements[RUN]; } Run;

INLINE Run run_at(__global const Element *first) {
    return (Run){*(__global const RUN_WORDS *)first};
}

INLINE void accumulate(Item *sums, Run run, __global const Element *vector) {
#if HAS_VECTOR && TERMS_ADJOIN
    const Run factors = run_at(vector);
    UNROLLED (int n = 0; n < RUN; n++)
        *sums = add_product(item_of(run.elements[n]), item_of(factors.elements[n]), *sums);
#elif HAS_VECTOR
    UNROLLED (int n = 0; n < RUN; n++)
        sums[n] = add_product(item_of(run.elements[n]), item_of(*vector), sums[n]);
#else
    UNROLLED (int n = 0; n < RUN; n++)
        sums[n % MY_LINES] = add(sums[n % MY_LINES], item_of(run.elements[n]));
#endif
}

KERNEL(matvec) {
    __local Item shares[MY_LINES][GROUP];
    const uint id = get_local_id(0), group = get_group_id(0);
    const uint lane = TERMS_ADJOIN ? id % LANES : id / WIDTH;
    const uint blocks = (args.lines + WIDTH * MY_LINES - 1) / (WIDTH * MY_LINES);
    const uint result = group / blocks, batch = result % (uint)args.batches;
    const long in_block = TERMS_ADJOIN ? id / LANES : id % WIDTH;
    const long line = ((long)(group % blocks) * WIDTH + in_block) * MY_LINES;
    const long term = result / (uint)args.batches * args.span + lane * MY_TERMS;
    const long to_next_term = TERMS_ADJOIN ? 1 : args.a_pitch;
    const long to_next_line = TERMS_ADJOIN ? args.a_pitch : 1;
    const long matrix_step = LANES * MY_TERMS * to_next_term;
    const long vector_step = LANES * MY_TERMS * args.b_pitch;
    __global const Element *matrix = MATRIX(a, batch) + line * to_next_line + term * to_next_term;
    __global const Element *vector = MATRIX(b, batch) + term * args.b_pitch;

    Item sums[MY_LINES];
    UNROLLED (int n = 0; n < MY_LINES; n++) sums[n] = ZERO;
    int terms = line < args.lines ? min(args.terms - term, args.span - lane * MY_TERMS) : 0;
    for (; terms > (BURST - 1) * LANES * MY_TERMS; terms -= BURST * LANES * MY_TERMS) {
        Run runs[BURST];
        UNROLLED (int n = 0; n < BURST; n++, matrix += matrix_step) runs[n] = run_at(matrix);
        UNROLLED (int n = 0; n < BURST; n++, vector += vector_step)
            accumulate(sums, runs[n], vector);
    }
    for (; terms > 0; terms -= LANES * MY_TERMS, matrix += matrix_step, vector += vector_step)
        accumulate(sums, run_at(matrix), vector);

    UNROLLED (int distance = LANES / 2; distance > 0; distance /= 2) {
        if (lane >= distance && lane < 2 * distance)
            UNROLLED (int n = 0; n < MY_LINES; n++) shares[n][id] = sums[n];
        barrier(CLK_LOCAL_MEM_FENCE);
        const uint partner = id + distance * (TERMS_ADJOIN ? 1 : WIDTH);
        if (lane < distance)
            UNROLLED (int n = 0; n < MY_LINES; n++) sums[n] = add(sums[n], shares[n][partner]);
    }
    __global Result *product = (__global Result *)BUFFER(out) + result * args.lines + line;
    if (lane == 0 && line < args.lines)
        UNROLLED (int n = 0; n < MY_LINES; n++) product[n] = result_of(sums[n]);
}
