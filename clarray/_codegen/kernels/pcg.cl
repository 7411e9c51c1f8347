// NumPy's PCG64 generator: O'Neill's 128-bit congruential state, with the output XSL-RR. `Words` is
// ulong, or a vector of them for several states at once.

typedef struct { Words low, high; } Wide;

// Some steps at once: they turn the state s into `factor * s + sum * increment`.
typedef struct { ulong factor_low, factor_high, sum_low, sum_high; } Leap;
// Of each digit's worth of steps, in each place of a number.
typedef struct { Leap by[PLACES][1 << DIGIT_BITS]; } Leaps;

// The same for one increment.
typedef struct { Wide factor, term; } Jump;

// A step gives one word of 64 bits or two of 32, the low half first. Words are numbered from those
// of the state itself, of which only an upper half can be left: `spare`, if `first_word` is 1.
typedef struct {
    ulong state_low, state_high, increment_low, increment_high, spare, first_word, offset, scale;
} Stream;

#define STREAM_IN(args) { \
    args.state_low, args.state_high, args.increment_low, args.increment_high, \
    args.spare, args.first_word, args.offset, args.scale}
#define WIDE(record, name) ((Wide){(Words)((record).name##_low), (Words)((record).name##_high)})
#define NOUGHT ((Wide){(Words)0, (Words)0})

static inline Item item_in(ulong bits) {
    const union { ulong bits; Item item; } cell = {bits};
    return cell.item;
}

static inline Wide multiply_add(Wide a, Wide b, Wide c) {
#if HAS_PTX
    // Ten products of 32-bit limbs. Those at odd limbs are added up apart, in d, since a whole
    // product needs an aligned pair of registers.
    Wide sum;
    asm("{ .reg .u32 a<4>, b<4>, c<4>, d<4>;\n"
        "mov.b64 {a0, a1}, %2; mov.b64 {a2, a3}, %3;\n"
        "mov.b64 {b0, b1}, %4; mov.b64 {b2, b3}, %5;\n"
        "mov.b64 {c0, c1}, %6; mov.b64 {c2, c3}, %7;\n"
        "mad.lo.cc.u32 c0, a0, b0, c0; madc.hi.cc.u32 c1, a0, b0, c1;\n"
        "madc.lo.cc.u32 c2, a0, b2, c2; madc.hi.u32 c3, a0, b2, c3;\n"
        "mad.lo.cc.u32 c2, a1, b1, c2; madc.hi.u32 c3, a1, b1, c3;\n"
        "mad.lo.cc.u32 c2, a2, b0, c2; madc.hi.u32 c3, a2, b0, c3;\n"
        "mul.lo.u32 d1, a0, b1; mul.hi.u32 d2, a0, b1;\n"
        "mad.lo.cc.u32 d1, a1, b0, d1; madc.hi.cc.u32 d2, a1, b0, d2; madc.lo.u32 d3, a0, b3, 0;\n"
        "mad.lo.u32 d3, a1, b2, d3; mad.lo.u32 d3, a2, b1, d3; mad.lo.u32 d3, a3, b0, d3;\n"
        "add.cc.u32 c1, c1, d1; addc.cc.u32 c2, c2, d2; addc.u32 c3, c3, d3;\n"
        "mov.b64 %0, {c0, c1}; mov.b64 %1, {c2, c3}; }"
        : "=l"(sum.low), "=l"(sum.high)
        : "l"(a.low), "l"(a.high), "l"(b.low), "l"(b.high), "l"(c.low), "l"(c.high));
    return sum;
#else
    const Words product = a.low * b.low, low = product + c.low;
    // Not by a comparison, which Oclgrind gets wrong in vectors.
    const Words carry = ((product & c.low) | ((product | c.low) & ~low)) >> 63;
    return (Wide){low, a.low * b.high + a.high * b.low + mul_hi(a.low, b.low) + c.high + carry};
#endif
}

static inline Wide jumped(Wide state, Jump jump) {
    return multiply_add(state, jump.factor, jump.term);
}

static inline Jump jump_of(Leap leap, const Stream *stream) {
    const Wide term = multiply_add(WIDE(leap, sum), WIDE(*stream, increment), NOUGHT);
    return (Jump){WIDE(leap, factor), term};
}

static inline Jump one_step(const Stream *stream) {
    const Leap leap = {ONE_STEP};
    return (Jump){WIDE(leap, factor), WIDE(*stream, increment)};
}

// In n steps the state grows by its first step's growth, times the `sum` of a leap of n.
static inline Wide state_after(__global const Leaps *leaps, const Stream *stream, ulong steps) {
    Wide sum = NOUGHT;
    for (int place = 0; steps; place++, steps >>= DIGIT_BITS) {
        const Leap leap = leaps->by[place][steps % (1 << DIGIT_BITS)];
        sum = multiply_add(sum, WIDE(leap, factor), WIDE(leap, sum));
    }
    Jump growth = one_step(stream);
    growth.factor.low -= 1;
    return multiply_add(sum, jumped(WIDE(*stream, state), growth), WIDE(*stream, state));
}

static inline Words output_of(Wide state) {
    const Words bits = state.high ^ state.low;
#if HAS_PTX
    const uint turn = state.high >> 58, low = bits, high = bits >> 32;
    uint first, second;
    asm("shf.r.wrap.b32 %0, %1, %2, %3;" : "=r"(first) : "r"(low), "r"(high), "r"(turn));
    asm("shf.r.wrap.b32 %0, %1, %2, %3;" : "=r"(second) : "r"(high), "r"(low), "r"(turn));
    return as_ulong(turn & 32 ? (uint2)(second, first) : (uint2)(first, second));
#else
    return rotate(bits, -(state.high >> 58));
#endif
}
