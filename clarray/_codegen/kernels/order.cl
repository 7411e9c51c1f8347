// NumPy's sort order: NaN last, and complex numbers by their real part first.

static inline bool precedes(Item a, Item b) {
#if IS_COMPLEX
    const int a_nans = 2 * (a.re != a.re) + (a.im != a.im);
    const int b_nans = 2 * (b.re != b.re) + (b.im != b.im);
    if (a_nans != b_nans) return a_nans < b_nans;
    return a.re < b.re || (!(b.re < a.re) && a.im < b.im);
#else
    return a < b || (b != b && a == a);
#endif
}
