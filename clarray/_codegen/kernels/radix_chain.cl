// For NVIDIA's GPUs, on which a group that has started keeps running: a tile learns how many of
// each digit the tiles before it have from those tiles themselves, so no launch has to count them.
//
// Each tile has a link for each digit. It posts its own count there, which waits for nothing, and
// later the sum up to itself. Tiles are handed out in the order in which groups start, so every
// link that is waited for belongs to a running group. Two bits say what a link holds. They count
// on from pass to pass, so the last pass's sums read as "nothing yet".

#define COUNT_BITS 30
#define LOOK_AHEAD 4
enum { NOTHING_YET, OWN_COUNT, WHOLE_SUM };

static inline void post(volatile __global uint *link, int round, uint stage, uint count) {
    *link = (2 * round + stage) << COUNT_BITS | count;
}

// The sum of the counts in the `earlier` links before this one.
static inline uint sum_before(volatile __global const uint *link, int round, int earlier) {
    uint sum = 0;
    while (earlier) {
        uint words[LOOK_AHEAD];
        UNROLL for (int i = 0; i < LOOK_AHEAD; i++) words[i] = link[-min(i + 1, earlier) * DIGITS];
        UNROLL for (int i = 0; i < LOOK_AHEAD; i++) {
            const uint stage = (words[i] >> COUNT_BITS) - 2 * round & 3;
            if (stage == NOTHING_YET) break;
            sum += words[i] & ((1 << COUNT_BITS) - 1);
            if (stage == WHOLE_SUM) return sum;
            link -= DIGITS;
            earlier--;
        }
    }
    return sum;
}
