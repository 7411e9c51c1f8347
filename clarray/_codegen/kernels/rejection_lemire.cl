// Integers below `span`: the upper half of a word's product with it, unless the lower half is among
// the few that would make some results likelier. Lemire, "Fast random integer generation in an
// interval".

#define CELLS 1

typedef struct { uint span, threshold; } Method;

static inline Method method_of(
    __global const Leaps *tables, const Stream *stream, __local ulong *cells
) {
    const uint span = stream->scale;
    return (Method){span, -span % span};
}

static inline bool is_quick(Word word, const Method *method) {
    return word * method->span >= method->threshold;
}

static inline Item result_of(Word word, Cursor cursor, const Method *method, const Stream *stream) {
    return item_in(stream->offset) + mul_hi(word, method->span);
}
