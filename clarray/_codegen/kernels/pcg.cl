// Uniform floats or bits from NumPy's PCG64 generator: O'Neill's 128-bit congruential state, with
// the output XSL-RR. A work-item has STEPS neighbouring states, in vectors of the type `Words`. It
// jumps to their places in the stream, and from there on over its group's other states.

#define PITCH (GROUP * STEPS)
#define ITEMS_PER_STEP (LANES / STEPS)

// Some steps at once: they turn the state s into `factor * s + term`.
typedef struct { ulong factor_low, factor_high, term_low, term_high; } Jump;

typedef struct {
    ulong low, high;
    ulong spare;  // Half of an earlier output, which with `has_spare` gives the first item.
    Jump jumps[JUMPS];  // Of 1, 2, 4 and so on steps.
    Item offset, scale;
} Stream;

typedef struct { Words low, high; } State;

static inline State jumped(State state, Jump jump) {
    const Words product = state.low * jump.factor_low, low = product + jump.term_low;
    // Not by a comparison, which Oclgrind gets wrong in these vectors.
    const Words carry = ((product & jump.term_low) | ((product | jump.term_low) & ~low)) >> 63;
    const Words crossed = state.low * jump.factor_high + state.high * jump.factor_low;
    const Words high = crossed + mul_hi(state.low, (Words)jump.factor_low) + jump.term_high;
    return (State){low, high + carry};
}

static inline State state_after(__global const Stream *stream, Words steps, ulong most) {
    State state = {(Words)stream->low, (Words)stream->high};
    for (int bit = 0; most >> bit; bit++) {
        const State next = jumped(state, stream->jumps[bit]);
        state.low = (steps >> bit & 1) != 0 ? next.low : state.low;
        state.high = (steps >> bit & 1) != 0 ? next.high : state.high;
    }
    return state;
}

#if IS_FLOAT
#define FROM_HALF(bits, convert) (convert((bits) >> 8 & 0xffffff) * 0x1p-24f)
#else
#define FROM_HALF(bits, convert) convert(bits)
#endif

// An item of 32 bits takes half of an output, the low half first.
static inline Lanes items_from(State state) {
    const Words bits = rotate(state.high ^ state.low, -(state.high >> 58));
#if ITEMS_PER_STEP == 1
    return TO_LANES(AS_INTEGERS(bits >> 11)) * 0x1p-53;
#else
    return FROM_HALF(AS_INTEGERS(bits), TO_LANES);
#endif
}

KERNEL(pcg) {
    __global const Stream *stream = BUFFER(stream);
    __global Item *results = BUFFER(results);
    const long first = get_group_id(0) * args.span + get_local_id(0) * STEPS;
    const long start = args.has_spare + ITEMS_PER_STEP * first;
    const long stop = args.has_spare + ITEMS_PER_STEP * (get_group_id(0) + 1) * args.span;
    const int length = min(stop, args.count) - start;
    const Item offset = stream->offset, scale = stream->scale;
    if (args.has_spare && first == 0) *results = offset + scale * FROM_HALF(stream->spare, (Item));
    const Jump stride = stream->jumps[popcount(PITCH - 1)];
    State state = state_after(stream, (Words)(COUNTING) + (ulong)first, first + STEPS);
    results += start;
    int n = 0;
    for (; n + LANES <= length; n += GROUP * LANES, state = jumped(state, stride)) {
        STORE(offset + scale * items_from(state), results + n);
    }
    Item rest[LANES];
    STORE(offset + scale * items_from(state), rest);
    for (int i = 0; i < LANES && n + i < length; i++) results[n + i] = rest[i];
}
