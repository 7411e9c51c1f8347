// The lower Cholesky factor, from a matrix's lower triangle.

KERNEL(cholesky) {
    const long n = get_global_id(0);
    if (n >= args.count) return;
    __global const Stored *source = (__global Stored *)BUFFER(matrices) + n * args.matrix_step;
    __global Stored *results = (__global Stored *)BUFFER(results) + n * ORDER * ORDER;
    DECLARE_MATRIX(n);
    bool is_doubtful = false;
    FOR(i, 0, ORDER) {
        Item row[ORDER];
        FOR(j, 0, i + 1) {
            const Item given = source[i * ORDER + j];
            Item rest = given;
            FOR(k, 0, j) rest = minus(rest, times(row[k], CONJUGATE(A(j, k))));
            if (j == i) is_doubtful |= !(REAL(rest) > DOUBTFUL * fabs(REAL(given)));
            row[j] = A(i, j) = j == i ? FROM_REAL(sqrt(REAL(rest))) : over(rest, A(j, j));
        }
        FOR(j, 0, ORDER) results[i * ORDER + j] = j <= i ? row[j] : ZERO;
    }
    if (is_doubtful) results[0] = FROM_REAL(INFINITY);
}
