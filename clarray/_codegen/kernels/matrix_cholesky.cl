// The lower Cholesky factor, from a matrix's lower triangle, a column at a time.

KERNEL(cholesky) {
    const long n = get_global_id(0) / TEAM;
    __global const Stored *source = BUFFER(matrices);
    source += min(n, args.count - 1) * args.matrix_step;  // Spare teams must reach the barriers.
    SHARED(Item, matrix, ORDER * PITCH);
    FOR_OWN(j, 0) FOR(i, 0, ORDER) A(i, j) = i < j ? ZERO : source[i * ORDER + j];
    MEET();

    bool is_doubtful = false;
    double least = 1;  // The smallest share of a diagonal item that was left. It magnifies errors.
    FOR(k, 0, ORDER) {
        double square = REAL(A(k, k));
        FOR(j, 0, k) square -= REAL(times(A(k, j), CONJUGATE(A(k, j))));
        const double left = square / fabs(REAL(A(k, k)));
        is_doubtful |= !(left * least > DOUBTFUL);
        least = fmin(least, left);
        const Item root = FROM_REAL(sqrt(square));
        MEET();
        FOR_OWN(i, k) {
            Item rest = A(i, k);
            FOR(j, 0, k) rest = minus(rest, times(A(i, j), CONJUGATE(A(k, j))));
            A(i, k) = i == k ? root : over(rest, root);
        }
        MEET();
    }
    if (n >= args.count) return;

    __global Stored *results = (__global Stored *)BUFFER(results) + n * ORDER * ORDER;
    FOR_OWN(j, 0) FOR(i, 0, ORDER) {
        results[i * ORDER + j] = is_doubtful ? FROM_REAL(INFINITY) : A(i, j);
    }
}
