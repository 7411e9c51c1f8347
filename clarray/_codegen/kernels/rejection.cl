// What the kernels of procedures/rejection.py share. After this file comes a method, which defines:
//
//     Method, CELLS, method_of   its constants, which may fill so many ulongs of local memory
//     is_quick                   true only of words that are a whole draw
//     attempt                    with LOOKS_BACK: what becomes of any word
//     result_of                  the draw that an accepted word begins

#define BLOCK 32
#define WORDS_PER_STEP (8 / (int)sizeof(Word))

// A draw whose last bit may depend on the host's libm, and the bits that the host makes it from.
typedef struct { long index; ulong bits; } Doubt;

typedef struct {
    long found;
    int taken_at_start, taken_at_end, doubt_count, has_failed;
    uint before[GROUP];  // The draws in the part's earlier runs.
} Part;

// The survey: a Stream, each Part, each part's `slots` Doubts, and a uint of marks for each block.
#define PARTS_IN(survey) ((__global Part *)((__global Stream *)(survey) + 1))
#define DOUBTS_IN(survey) ((__global Doubt *)(PARTS_IN(survey) + args.parts))
#define MARKS_IN(survey) ((__global uint *)(DOUBTS_IN(survey) + args.parts * args.slots))

// The report: this, `capacity` Doubts, and the index of each part's first draw.
typedef struct { long last_word, doubt_count; } Summary;
#define DOUBTS_OF(report) ((__global Doubt *)((__global Summary *)(report) + 1))
#define STARTS_OF(report) ((__global long *)(DOUBTS_OF(report) + args.capacity))

// The place of a word in the stream: its step's state, and which of that step's words it is.
typedef struct { Wide state; int which; } Cursor;

typedef struct {
    int words;
    bool is_accepted, is_undecided, is_doubtful;
    Item value;
    ulong bits;  // For a Doubt.
} Attempt;

static inline Word word_at(Cursor cursor) {
    const ulong bits = output_of(cursor.state);
    return WORDS_PER_STEP == 2 && cursor.which ? bits >> 32 : bits;
}

static inline void advance(Cursor *cursor, int words, Jump jump) {
    cursor->which += words;
    if (cursor->which >= WORDS_PER_STEP) cursor->state = jumped(cursor->state, jump);
    cursor->which %= WORDS_PER_STEP;
}

static inline Word word_or_spare(Cursor cursor, bool is_word_1, const Stream *stream) {
    return WORDS_PER_STEP == 2 && is_word_1 ? stream->spare : word_at(cursor);
}

static inline uint bits_below(int bit) { return bit < 32 ? (1u << bit) - 1 : ~0u; }
