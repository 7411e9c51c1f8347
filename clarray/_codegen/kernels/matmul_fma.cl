// Multiplies a tile on any device: each work-item holds the sums of one part.

#define STEP 1
#define SUMS (PART_ROWS * PART_COLUMNS)
#define DOWN (ROWS / PART_ROWS)
#define ACROSS (COLUMNS / PART_COLUMNS)

// In local memory a term's lines adjoin. The padding spreads a line's terms over the banks.
#define STAGE_SIZE(lines) (DEPTH * ((lines) + 4))
#define KEEPS_ORIENTATION 0
INLINE int place(int line, int term, int lines, bool terms_adjoin) {
    return term * (lines + 4) + line;
}

// A part's lines come in runs of four, each read from local memory at once.
INLINE int line_of(int n, int part, int parts, int part_lines) {
    const int run = LESSER(part_lines, 4);
    return n / run * run * parts + part * run + n % run;
}

// Neighbouring work-items make a patch and not a strip, so that they read fewer lines.
#define PATCH LESSER(ACROSS, 8)
INLINE int row_of(int id, int n) {
    return line_of(n / PART_COLUMNS, (uint)id / PATCH % DOWN, DOWN, PART_ROWS);
}

INLINE int column_of(int id, int n) {
    const int part = (uint)id / (PATCH * DOWN) * PATCH + (uint)id % PATCH;
    return line_of(n % PART_COLUMNS, part, ACROSS, PART_COLUMNS);
}

typedef struct { Item left[PART_ROWS], right[PART_COLUMNS]; } Factors;

INLINE void read_run(Item *factors, __local const Element *first, int length) {
#if IS_FLOAT
    if (sizeof(Element) == 4 && length >= 4) {
        const union { float4 all; Item items[4]; } run = {*(__local const float4 *)first};
        UNROLLED (int n = 0; n < 4; n++) factors[n] = run.items[n];
        return;
    }
#endif
    UNROLLED (int n = 0; n < LESSER(length, 4); n++) factors[n] = item_of(first[n]);
}

INLINE void read_factors(
    Factors *factors, __local const Element *left, __local const Element *right, int id, int term
) {
    UNROLLED (int i = 0; i < PART_ROWS; i += 4) {
        const int row = row_of(id, i * PART_COLUMNS);
        read_run(factors->left + i, left + place(row, term, ROWS, 0), PART_ROWS);
    }
    UNROLLED (int j = 0; j < PART_COLUMNS; j += 4) {
        const int column = column_of(id, j);
        read_run(factors->right + j, right + place(column, term, COLUMNS, 0), PART_COLUMNS);
    }
}

INLINE void accumulate(Item *sums, const Factors *factors) {
    UNROLLED (int n = 0; n < SUMS; n++) {
        // Back and forth, so that each fma shares a factor with the one before it.
        const int i = n / PART_COLUMNS, j = (i % 2 ? SUMS - 1 - n : n) % PART_COLUMNS;
        Item *sum = sums + i * PART_COLUMNS + j;
        *sum = add_product(factors->left[i], factors->right[j], *sum);
    }
}
