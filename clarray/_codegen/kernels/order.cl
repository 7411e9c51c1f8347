// NumPy's sort order: NaN last, and complex numbers by their real part first.

// For real numbers, and for vectors of them, where it gives a mask.
#define REAL_PRECEDES(a, b) (!((a) >= (b)) & ((a) == (a)))

static inline bool precedes(Item a, Item b) {
#if IS_COMPLEX
    const int a_nans = 2 * (a.re != a.re) + (a.im != a.im);
    const int b_nans = 2 * (b.re != b.re) + (b.im != b.im);
    if (a_nans != b_nans) return a_nans < b_nans;
    return a.re < b.re || (!(b.re < a.re) && a.im < b.im);
#elif IS_HALF  // The Item holds its bits.
    const float x = vload_half(0, (const half *)&a), y = vload_half(0, (const half *)&b);
    return REAL_PRECEDES(x, y);
#else
    return REAL_PRECEDES(a, b);
#endif
}
