// Multiplies a tile on NVIDIA's tensor cores: each warp holds one part. Halves are summed as
// floats, and floats as doubles, since the instruction for floats would round the factors.
//
// An instruction adds STEP terms to a block of 16 x 8 sums. Which of the block's factors and sums
// a lane holds is fixed by the PTX manual, under "Matrix fragments for mma".

#define STEP (READS_HALF ? 16 : 4)
#define SUMS (PART_ROWS * PART_COLUMNS / 32)
#define BLOCKS_ACROSS (PART_COLUMNS / 8)
#define LANE(id) ((uint)(id) % 32)
#define FIRST_ROW(id) ((uint)(id) / 32 / (COLUMNS / PART_COLUMNS) * PART_ROWS)
#define FIRST_COLUMN(id) ((uint)(id) / 32 % (COLUMNS / PART_COLUMNS) * PART_COLUMNS)

// An operand lies in local memory as it does in global memory. But the pieces of each 128 bytes
// are permuted, so that those which a warp reads at once are in different banks.
#define STAGE_SIZE(lines) (DEPTH * (lines))
#define KEEPS_ORIENTATION 1
INLINE int place(uint line, uint term, uint lines, bool terms_adjoin) {
    const uint pitch = terms_adjoin ? DEPTH : lines;
    const uint plain = terms_adjoin ? line * pitch + term : term * pitch + line;
    const uint pieces = READS_HALF || (sizeof(Element) == 4 && terms_adjoin) ? 8 : 4;
    const uint all_banks = 128 / sizeof(Element);
    return plain ^ plain / GREATER(pitch, all_banks) % pieces * (all_banks / pieces);
}

INLINE int row_of(int id, int n) {
    return FIRST_ROW(id) + n / 4 / BLOCKS_ACROSS * 16 + n / 2 % 2 * 8 + LANE(id) / 4;
}

INLINE int column_of(int id, int n) {
    return FIRST_COLUMN(id) + n / 4 % BLOCKS_ACROSS * 8 + LANE(id) % 4 * 2 + n % 2;
}

// Each eight lines have one Fragment to a lane.
#if READS_HALF
typedef struct { uint early, late; } Fragment;

INLINE void read_sixteen_lines(
    Fragment *two, __local const Element *stage, int line, int term, int lines, bool terms_adjoin,
    uint lane, bool is_left
) {
    // The four quarters arrive in consecutive registers, in the order in which mma takes them.
    const uint quarter = lane / 8;
    uint *second = is_left ? &two[1].early : &two[0].late;
    uint *third = is_left ? &two[0].late : &two[1].early;
    line += (is_left ? quarter % 2 : quarter / 2) * 8 + (terms_adjoin ? lane % 8 : 0);
    term += (is_left ? quarter / 2 : quarter % 2) * 8 + (terms_adjoin ? 0 : lane % 8);
    const uint address = (size_t)(stage + place(line, term, lines, terms_adjoin));
#define LOAD_MATRICES(how) \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" how ".shared.b16 {%0, %1, %2, %3}, [%4];" \
        : "=r"(two[0].early), "=r"(*second), "=r"(*third), "=r"(two[1].late) \
        : "r"(address) : "memory")
    if (terms_adjoin) LOAD_MATRICES("");
    else LOAD_MATRICES(".trans");
}

INLINE void accumulate_block(Item *sums, Fragment upper, Fragment lower, Fragment right) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(upper.early), "r"(lower.early), "r"(upper.late), "r"(lower.late),
          "r"(right.early), "r"(right.late));
}
#else
typedef double Fragment;

INLINE void read_sixteen_lines(
    Fragment *two, __local const Element *stage, int line, int term, int lines, bool terms_adjoin,
    uint lane, bool is_left
) {
    UNROLLED (int n = 0; n < 2; n++)
        two[n] = stage[place(line + 8 * n + lane / 4, term + lane % 4, lines, terms_adjoin)];
}

INLINE void accumulate_block(Item *sums, Fragment upper, Fragment lower, Fragment right) {
#if CAPABILITY >= 90
    asm volatile(
        "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64"
        " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(upper), "d"(lower), "d"(right));
#else
    UNROLLED (int n = 0; n < 4; n += 2) {
        asm volatile(
            "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(sums[n]), "+d"(sums[n + 1]) : "d"(n ? lower : upper), "d"(right));
    }
#endif
}
#endif

typedef struct { Fragment left[PART_ROWS / 8], right[PART_COLUMNS / 8]; } Factors;

INLINE void read_factors(
    Factors *factors, __local const Element *left, __local const Element *right, int id, int term
) {
    UNROLLED (int i = 0; i < PART_ROWS; i += 16) {
        read_sixteen_lines(
            factors->left + i / 8, left, FIRST_ROW(id) + i, term, ROWS, A_TERMS_ADJOIN, LANE(id),
            true);
    }
    UNROLLED (int j = 0; j < PART_COLUMNS; j += 16) {
        read_sixteen_lines(
            factors->right + j / 8, right, FIRST_COLUMN(id) + j, term, COLUMNS, B_TERMS_ADJOIN,
            LANE(id), false);
    }
}

INLINE void accumulate(Item *sums, const Factors *factors) {
    UNROLLED (int block = 0; block < SUMS / 4; block++) {
        const Fragment *left = factors->left + block / BLOCKS_ACROSS * 2;
        accumulate_block(sums + 4 * block, left[0], left[1], factors->right[block % BLOCKS_ACROSS]);
    }
}
