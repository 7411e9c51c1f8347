// What the kernels of a radix sort share. Each pass orders every row by one byte of its keys, from
// the lowest up, and keeps the order of ties. A row is cut into tiles, one to a group. An `Item` is
// a number's bits as an unsigned integer, so that no payload changes.

#define DIGITS 256
#define PASSES ((int)sizeof(Item))
#define SIGN ((Item)1 << (8 * sizeof(Item) - 1))
// Its key is all ones.
#define GREATEST ((Item)(INFINITY_BITS || IS_SIGNED ? ~SIGN : ~(Item)0))

#if IS_PAIR
typedef uint Real;
#else
typedef Item Real;
#endif

static inline Real key_of_float(Real bits) {
    const Real sign = (Real)1 << (8 * sizeof(Real) - 1);
    const Real size = bits & ~sign, key = bits & sign ? -bits : bits | sign;
    return size > (Real)INFINITY_BITS ? ~(Real)0 : key;
}

// An unsigned number in the items' order. Both zeros have one key, and so have all NaNs.
static inline Item key_of(Item bits) {
#if IS_PAIR  // Of floats. Those with a NaN come last, in the order of the other part.
    const uint2 pair = as_uint2(bits);
    const uint re = key_of_float(pair.x), im = key_of_float(pair.y);
    return im == ~0u && re != ~0u ? upsample(~1u, re) : upsample(re, im);
#elif INFINITY_BITS
    return key_of_float(bits);
#else
    return IS_SIGNED ? bits ^ SIGN : bits;
#endif
}

static inline uint digit_of(Item bits, int pass) { return key_of(bits) >> 8 * pass & 255; }

// Bit n of `varying` says that the keys differ in byte n. The other passes would move nothing.
static inline uint needed_passes(__global const uint *varying) { return *varying ? *varying : 1; }

static inline int passes_before(int pass, uint needed) {
    return popcount(needed & ((1 << pass) - 1));
}

// The passes write to two buffers in turn, such that the last writes to the first of them.
#define WRITTEN_BY(pass, needed, first, second) (popcount(needed >> (pass)) & 1 ? first : second)
#define READ_BY(pass, needed, first, second) WRITTEN_BY(pass, needed, second, first)
