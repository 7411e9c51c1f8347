// The positions of a mask's true elements. Each work-item takes one chunk. With TOTALS it counts
// them; the caller scans the counts, and the second run writes from where each chunk's end.

KERNEL(compact) {
    __global const uchar *mask = BUFFER(mask);
    __global long *counts = BUFFER(counts), *positions = BUFFER(positions);
    const long length = args.length, chunk = args.chunk;
    const long item = get_global_id(0), first = item * chunk, last = min(first + chunk, length);
    if (first >= length) return;
    long found = TOTALS || item == 0 ? 0 : counts[item - 1];
    for (long n = first; n < last; n++) {
        if (!TOTALS && mask[n]) positions[found] = n;
        found += mask[n] != 0;
    }
    if (TOTALS) counts[item] = found;
}
