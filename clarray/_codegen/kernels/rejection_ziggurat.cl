// Normal or exponential floats by Marsaglia and Tsang's ziggurat. A word picks a layer and a point
// along it. Past the layer's limit, further words decide on the wedge, or in layer 0 make the tail.

#define LAYERS 256
#define CELLS (LAYERS * 3 / 2)
// A size's bits in the lower half of a long word, which the quick test does without.
#define FINE_BITS (sizeof(Word) == 8 ? 32 - SIZE_AT : 0)

typedef struct {
    Leaps leaps;
    ulong limits[LAYERS];
    double widths[LAYERS], heights[LAYERS], edge, slope;
} Tables;

typedef struct {
    __global const Tables *tables;
    __local const Item *widths;
    __local const uint *coarse_limits;
    uint coarse_base;
} Method;

static inline Method method_of(
    __global const Leaps *leaps, const Stream *stream, __local ulong *cells
) {
    __global const Tables *tables = (__global const Tables *)leaps;
    __local Item *widths = (__local Item *)cells;
    __local uint *coarse_limits = (__local uint *)(cells + LAYERS);
    for (int layer = get_local_id(0); layer < LAYERS; layer += GROUP) {
        widths[layer] = tables->widths[layer];
        coarse_limits[layer] = tables->limits[layer] >> FINE_BITS;
    }
    return (Method){tables, widths, coarse_limits, tables->limits[0] >> FINE_BITS};
}

static inline uint layer_of(Word word) { return (uint)word >> LAYER_AT & LAYERS - 1; }

static inline Word size_of(Word word) { return word >> SIZE_AT & ((Word)1 << SIZE_BITS) - 1; }

static inline uint coarse_size_of(Word word) { return size_of(word) >> FINE_BITS; }

static inline bool is_quick(Word word, const Method *method) {
    return coarse_size_of(word) < method->coarse_limits[layer_of(word)];
}

static inline Item point_of(Word word, const Method *method) {
    const Item distance = (Item)(long)size_of(word) * method->widths[layer_of(word)];
    // Not by a choice, which a CPU would mispredict.
    return IS_NORMAL ? AS_ITEM(AS_WORD(distance) | word >> 8 << (8 * sizeof(Word) - 1)) : distance;
}

static inline Word next_word(Cursor *cursor, const Stream *stream) {
    advance(cursor, 1, one_step(stream));
    return word_at(*cursor);
}

static inline Item fraction_of(Word word) {
    return (Item)(long)(word >> (8 * sizeof(Word) - DIGITS)) * (Item)(1.0 / (1l << DIGITS));
}

typedef struct { Item least, most; } Range;

// All that a libm may give for -log1p(-fraction), if it is off by less than 1 ulp.
static inline Range minus_log_of_rest(Item fraction) {
    int exponent;
    double mantissa = frexp(1.0 - fraction, &exponent);
    if (mantissa < M_SQRT1_2) mantissa *= 2, exponent--;
    // The logarithm is twice the atanh of this ratio, and is kept as a sum of two doubles.
    const double above = 1 - mantissa, below = 1 + mantissa, ratio = above / below;
    const double slip = (fma(-ratio, below, above) - ratio * (mantissa - (below - 1))) / below;
    const double square = ratio * ratio;
    double series = 0;
    #pragma unroll
    for (int power = 23; power > 1; power -= 2) series = fma(series, square, 1.0 / power);
    const double whole = -exponent * 0x1.62e42fefa38p-1, high = whole + 2 * ratio;
    const double low = (whole - high + 2 * ratio) - exponent * 0x1.ef35793c7673p-45
        + 2 * (slip + square * (slip + ratio * series));
    // Rounding adds half a unit, and the tenth covers the error above.
    const Item nearest = high + low;
    const double reach = 0.6 * (AS_ITEM(AS_WORD(nearest) + 1) - nearest);
    return (Range){high + (low - reach), high + (low + reach)};
}

static inline Attempt in_tail(
    Word first, Cursor cursor, const Method *method, const Stream *stream
) {
    const Item edge = method->tables->edge, slope = method->tables->slope;
    const bool is_negative = IS_NORMAL && size_of(first) >> 8 & 1;
    Attempt tried = {1};
    while (!tried.is_accepted && !tried.is_undecided) {
        const Word word = next_word(&cursor, stream);
        const Range logarithm = minus_log_of_rest(fraction_of(word));
        const Item least = slope * logarithm.least, most = slope * logarithm.most;
        tried.words += 1 + IS_NORMAL;
        tried.is_accepted = true;
        if (IS_NORMAL) {
            const Range height = minus_log_of_rest(fraction_of(next_word(&cursor, stream)));
            tried.is_accepted = 2 * height.least > most * most;
            tried.is_undecided = !tried.is_accepted && 2 * height.most > least * least;
        }
        tried.is_doubtful = edge + least != edge + most;
        tried.value = is_negative ? -(edge + least) : edge + least;
        tried.bits = word & ~(Word)1 | is_negative;
    }
    return tried;
}

static inline Attempt attempt(
    Word word, Cursor cursor, const Method *method, const Stream *stream
) {
    const uint layer = layer_of(word);
    if (size_of(word) < method->tables->limits[layer]) return (Attempt){1, true};
    if (layer == 0) return in_tail(word, cursor, method, stream);
    const Item top = method->tables->heights[layer - 1], bottom = method->tables->heights[layer];
    const double height = (top - bottom) * fraction_of(next_word(&cursor, stream)) + bottom;
    const double point = point_of(word, method);
    const double density = exp(IS_NORMAL ? -0.5 * point * point : -point);
    return (Attempt){2, height < density, fabs(height - density) <= MARGIN * density};
}

static inline Item result_of(Word word, Cursor cursor, const Method *method, const Stream *stream) {
    Item value = point_of(word, method);
    if (layer_of(word) == 0 && coarse_size_of(word) >= method->coarse_base) {
        if (size_of(word) >= method->tables->limits[0]) {
            value = in_tail(word, cursor, method, stream).value;
        }
    }
    return item_in(stream->offset) + item_in(stream->scale) * value;
}
