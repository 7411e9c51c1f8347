// Gaussian elimination with partial pivoting. It gives the pivots, whose product is the
// determinant, or else solves for the columns of `sides` or of the identity. A matrix with many
// columns has several work-items, its `shares`, and each factorises it again.

#define SWAP(Type, a, b) { const Type first = a; a = b; b = first; }

KERNEL(lu) {
    const long n = get_global_id(0) / args.shares, share = get_global_id(0) % args.shares;
    if (n >= args.count) return;
    __global const Stored *source = (__global Stored *)BUFFER(matrices) + n * args.matrix_step;
    DECLARE_MATRIX(n);
    int rows[ORDER];
    FOR(i, 0, ORDER) {
        rows[i] = i;
        FOR(j, 0, ORDER) A(i, j) = source[i * ORDER + j];
    }

    bool is_odd = false, is_doubtful = false;
    FOR(k, 0, ORDER) {
        int best = k;
        double largest = SIZE(A(k, k)), above = 0;
        FOR(i, k + 1, ORDER) if (SIZE(A(i, k)) > largest) best = i, largest = SIZE(A(i, k));
        FOR(i, 0, k) above = fmax(above, SIZE(A(i, k)));
        is_doubtful |= largest <= DOUBTFUL * above;
        is_odd ^= best != k;
#if IN_ROOM
        const int i = best;
#else
        FOR(i, k + 1, ORDER) if (i == best)  // A register has no index.
#endif
        {
            SWAP(int, rows[i], rows[k]);
            FOR(j, 0, ORDER) SWAP(Item, A(i, j), A(k, j));
        }
        Item top[ORDER];
        FOR(j, k, ORDER) top[j] = A(k, j);
        if (largest != 0) FOR(i, k + 1, ORDER) {
            const Item factor = A(i, k) = over(A(i, k), top[k]);
            FOR(j, k + 1, ORDER) A(i, j) = minus(A(i, j), times(factor, top[j]));
        }
    }

#if GIVES_PIVOTS
    __global Item *pivots = (__global Item *)BUFFER(results) + n * ORDER;
    FOR(k, 0, ORDER) pivots[k] = is_odd && k == 0 ? minus(ZERO, A(k, k)) : A(k, k);
#else
    const long start = n * ORDER * args.columns;
    __global Stored *results = (__global Stored *)BUFFER(results) + start;
    for (long column = share; column < args.columns; column += args.shares) {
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
    }
#endif
}
