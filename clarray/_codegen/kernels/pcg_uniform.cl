// Uniform floats or bits. A work-item has STEPS neighbouring states. It jumps to their places in
// the stream, and from there on over its group's other states.

#define ITEMS_PER_STEP (LANES / STEPS)
#if IS_FLOAT
#define FROM_HALF(bits, convert) (convert((bits) >> 8 & 0xffffff) * 0x1p-24f)
#else
#define FROM_HALF(bits, convert) convert(bits)
#endif

// Only float64 is ever scaled.
static inline Lanes items_from(Wide state, const Stream *stream) {
#if ITEMS_PER_STEP == 1
    const Lanes fraction = TO_LANES(AS_INTEGERS(output_of(state) >> 11)) * 0x1p-53;
    return item_in(stream->offset) + item_in(stream->scale) * fraction;
#else
    return FROM_HALF(AS_INTEGERS(output_of(state)), TO_LANES);
#endif
}

KERNEL(pcg_uniform) {
    __global const Leaps *leaps = BUFFER(tables);
    __global Item *results = BUFFER(results);
    const Stream stream = STREAM_IN(args);
    const int has_spare = stream.first_word < ITEMS_PER_STEP;
    const long first = get_group_id(0) * args.span + get_local_id(0) * STEPS;
    const long start = has_spare + ITEMS_PER_STEP * first;
    const long stop = has_spare + ITEMS_PER_STEP * (get_group_id(0) + 1) * args.span;
    const int length = min(stop, args.count) - start;
    if (has_spare && first == 0) *results = FROM_HALF(stream.spare, (Item));
    const Jump stride = jump_of((Leap){STRIDE}, &stream);
    Wide state = state_after(leaps, &stream, first + 1);
    for (ulong lane = 1; lane < STEPS; lane++) {
        const Wide next = jumped(state, one_step(&stream));
        state.low = (Words)(COUNTING) >= lane ? next.low : state.low;
        state.high = (Words)(COUNTING) >= lane ? next.high : state.high;
    }
    results += start;
    int n = 0;
#if GROUP > 1
    // A GPU stores a vector in one piece only through a pointer that is known to be aligned.
    while (!has_spare && n + (3 * GROUP + 1) * LANES <= length) {
        #pragma unroll
        for (int i = 0; i < 4; i++, state = jumped(state, stride)) {
            ((__global Lanes *)(results + n))[i * GROUP] = items_from(state, &stream);
        }
        n += 4 * GROUP * LANES;
    }
#endif
    for (; n + LANES <= length; n += GROUP * LANES, state = jumped(state, stride)) {
        STORE(items_from(state, &stream), results + n);
    }
    Item rest[LANES];
    STORE(items_from(state, &stream), rest);
    for (int i = 0; i < LANES && n + i < length; i++) results[n + i] = rest[i];
}
