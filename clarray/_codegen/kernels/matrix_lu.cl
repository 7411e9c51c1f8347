// Gaussian elimination with partial pivoting. It gives the pivots, whose product is the
// determinant, or else solves for the columns of `sides` or of the identity. A matrix with many
// columns has several teams, its `shares`, and each factorises it again.

#define SWAP(Type, a, b) { const Type first = a; a = b; b = first; }
#if TEAM > 1
#define AT_ROW(i, row) for (int i = row, once = 1; once; once = 0)
#else
#define AT_ROW(i, row) FOR(i, k + 1, ORDER) if (i == row)  // A register has no index.
#endif

KERNEL(lu) {
    const long team = get_global_id(0) / TEAM, n = team / args.shares, share = team % args.shares;
    __global const Stored *source = BUFFER(matrices);
    source += min(n, args.count - 1) * args.matrix_step;  // Spare teams must reach the barriers.
    SHARED(Item, matrix, ORDER * PITCH);
    SHARED(int, rows, ORDER);
    FOR_OWN(j, 0) {
        rows[j] = j;
        FOR(i, 0, ORDER) A(i, j) = source[i * ORDER + j];
    }
    MEET();

    bool is_odd = false, is_doubtful = false;
    FOR(k, 0, ORDER) {
        int best = k;
        double largest = SIZE(A(k, k)), above = 0;
        FOR(i, k + 1, ORDER) if (SIZE(A(i, k)) > largest) best = i, largest = SIZE(A(i, k));
        FOR(i, 0, k) above = fmax(above, SIZE(A(i, k)));
        is_doubtful |= largest <= DOUBTFUL * above || !isfinite(largest);
        is_odd ^= best != k;
        MEET();
        AT_ROW(i, best) {
            if (MEMBER == 0) SWAP(int, rows[i], rows[k]);
            FOR_OWN(j, 0) SWAP(Item, A(i, j), A(k, j));
        }
        MEET();
        if (largest != 0) FOR_OWN(i, k + 1) {
            const Item factor = A(i, k) = over(A(i, k), A(k, k));
            FOR(j, k + 1, ORDER) A(i, j) = minus(A(i, j), times(factor, A(k, j)));
        }
        MEET();
    }
    if (n >= args.count) return;

#if GIVES_PIVOTS
    __global Item *pivots = (__global Item *)BUFFER(results) + n * ORDER;
    FOR_OWN(k, 0) pivots[k] = is_odd && k == 0 ? minus(ZERO, A(k, k)) : A(k, k);
#else
    const long start = n * ORDER * args.columns;
    __global Stored *results = (__global Stored *)BUFFER(results) + start;
    for (long column = share * TEAM + MEMBER; column < args.columns; column += args.shares) {
        Item x[ORDER];
        FOR(i, 0, ORDER) {
#if HAS_SIDES
            Item rest = ((__global Stored *)BUFFER(sides))[start + rows[i] * args.columns + column];
#else
            Item rest = FROM_REAL(rows[i] == column);
#endif
            FOR(j, 0, i) rest = minus(rest, times(A(i, j), x[j]));
            x[i] = rest;
        }
        UNROLL for (int i = ORDER - 1; i >= 0; i--) {
            Item rest = x[i];
            FOR(j, i + 1, ORDER) rest = minus(rest, times(A(i, j), x[j]));
            x[i] = over(rest, A(i, i));
        }
        if (is_doubtful) x[0] = FROM_REAL(INFINITY);
        FOR(i, 0, ORDER) results[i * args.columns + column] = x[i];
        // One column each: in a loop, the compiler would try to keep the matrix in registers.
        if (TEAM > 1) break;
    }
#endif
}
