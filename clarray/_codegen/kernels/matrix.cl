// A square matrix that one work-item factorises by itself. A small one stays in registers. Larger
// ones are interleaved in `room`, so that neighbouring work-items touch neighbouring addresses.

#if IN_ROOM
#define A(i, j) matrix[((i) * ORDER + (j)) * args.count]
#define DECLARE_MATRIX(n) __global Item *matrix = (__global Item *)BUFFER(room) + (n)
#else
#define A(i, j) matrix[(i) * ORDER + (j)]
#define DECLARE_MATRIX(n) Item matrix[ORDER * ORDER]
#endif

#define FOR(i, start, stop) UNROLL for (int i = (start); i < (stop); i++)

// A pivot this far below the terms that cancelled in it may be all rounding error. LAPACK rounds in
// another order, so it must judge that matrix. An infinite first result tells the host so.
#define DOUBTFUL 0x1p-44

#if IS_COMPLEX
#define REAL(z) (z).re
#define SIZE(z) (fabs((z).re) + fabs((z).im))
#define CONJUGATE(z) ((Item){(z).re, -(z).im})
#define FROM_REAL(x) ((Item){x, 0.0})
#else
#define REAL(x) (x)
#define SIZE(x) fabs(x)
#define CONJUGATE(x) (x)
#define FROM_REAL(x) ((Item)(x))
#endif
