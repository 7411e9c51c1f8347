// Linear interpolation in a table of at least two knots, with NumPy's special cases.

// `passed` is how many knots are not above `x`.
static inline Item height_at(
    Item x, Position passed, __global const Item *knots, __global const Item *heights, long length
) {
    if (x != x) return x;
    if (passed == 0) return heights[0];
    const Item x0 = knots[passed - 1], y0 = heights[passed - 1];
    if (passed == length || x == x0) return y0;
    const Item x1 = knots[passed], y1 = heights[passed], slope = (y1 - y0) / (x1 - x0);
    const Item y = slope * (x - x0) + y0;
    if (y == y) return y;
    // With an infinite end, the line may still have a value when drawn from the other.
    const Item from_above = slope * (x - x1) + y1;
    return from_above != from_above && y0 == y1 ? y0 : from_above;
}

KERNEL(interpolate) {
    __global Item *results = BUFFER(results);
    Item items[BATCH];
    Position places[BATCH];
    bisect(BUFFER(table), args.length, BUFFER(values), args.count, items, places);
    #pragma unroll
    for (int i = 0; i < BATCH; i++) {
        const Item y = height_at(items[i], places[i], BUFFER(table), BUFFER(heights), args.length);
        if (NTH(i) < args.count) results[NTH(i)] = y;
    }
}
