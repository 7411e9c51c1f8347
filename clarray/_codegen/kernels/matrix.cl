// A square matrix and the TEAM of work-items that factorises it. One work-item keeps a small matrix
// in its registers. A larger one is in local memory, with a work-item for each row or column.

#if TEAM > 1
#define PITCH (ORDER | 1)  // An odd one spreads a column over the banks.
#define SHARED(Type, name, length) \
    __local Type all_##name[GROUP / TEAM][length]; \
    __local Type *name = all_##name[get_local_id(0) / TEAM]
#define MEET() barrier(CLK_LOCAL_MEM_FENCE)
#define MEMBER ((int)get_local_id(0) % TEAM)
#define FOR_OWN(i, start) for (int i = MEMBER; i >= (start) && i < ORDER; i += TEAM)
#else
#define PITCH ORDER
#define SHARED(Type, name, length) Type name[length]
#define MEET()
#define MEMBER 0
#define FOR_OWN(i, start) FOR(i, start, ORDER)
#endif

#define A(i, j) matrix[(i) * PITCH + (j)]
#define FOR(i, start, stop) UNROLL for (int i = (start); i < (stop); i++)

// A pivot this far below the terms that cancelled in it may be all rounding error. LAPACK rounds in
// another order, so it must judge that matrix, and any that is not finite. An infinite first result
// tells the host so.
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
