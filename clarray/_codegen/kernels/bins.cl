// The bin that a value counts in, or -1. Without HAS_EDGES the value is the bin's number.

#if HAS_EDGES
static inline float distance_up(Item from, Item to) {
#if IS_FLOAT
    return to - from;
#else
    return (ulong)to - (ulong)from;
#endif
}

// As in a histogram: each bin holds its lower edge, and the last its upper edge too. A guess that
// takes the edges to be evenly spaced saves the search where it is right.
static inline int bin_between(Item value, __global const Item *edges, int bins, float scale) {
    const float scaled = distance_up(edges[0], value) * scale;
    const int guess = scaled > 0 && scaled < 0x1p30f ? min((int)scaled, bins - 1) : 0;
    if (edges[guess] <= value && value < edges[guess + 1]) return guess;
    if (!(edges[0] <= value && value <= edges[bins])) return -1;
    int bin = 0;
    for (int left = bins; left > 1; left -= left / 2) {
        bin += left / 2 & -(edges[bin + left / 2] <= value);
    }
    return bin;
}

#define PREPARE_BINS \
    __global const Item *edges = BUFFER(edges); \
    const float scale = args.bins / distance_up(edges[0], edges[args.bins])
#define BIN_OF(value) bin_between(value, edges, args.bins, scale)
#else
#define PREPARE_BINS
#define BIN_OF(value) ((ulong)(value) < args.bins ? (long)(value) : -1)
#endif
