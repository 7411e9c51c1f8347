// What the kernels of the matrix product share.
//
// Sums are Items, which may be wider than the operands' Elements and the Results.
// Halves are kept as their bits.
// An operand has lines, which are the left one's rows and the right one's columns, and terms.

#define UNROLLED _Pragma("unroll") for
#define INLINE static inline __attribute__((always_inline))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

#if READS_HALF
typedef ushort Element;
INLINE Item item_of(Element bits) { return vload_half(0, (const half *)&bits); }
#else
typedef ELEMENT Element;
INLINE Item item_of(Element element) { return element; }
#endif

#if WRITES_HALF
typedef ushort Result;
INLINE Result result_of(Item sum) {
    ushort bits;
    vstore_half(sum, 0, (half *)&bits);
    return bits;
}
#else
typedef ELEMENT Result;
INLINE Result result_of(Item sum) { return sum; }
#endif

INLINE Item add_product(Item a, Item b, Item sum) {
#if IS_COMPLEX
    sum.re = fma(-a.im, b.im, fma(a.re, b.re, sum.re));
    sum.im = fma(a.im, b.re, fma(a.re, b.im, sum.im));
    return sum;
#elif IS_FLOAT
    return fma(a, b, sum);
#else
    return add(sum, multiply(a, b));
#endif
}

// An operand's matrix for one product of the batch.
#define MATRIX(name, batch) ((__global const Element *)BUFFER(name) + BATCH_OFFSET(name, (batch)))
