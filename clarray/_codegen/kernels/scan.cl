// A running `combine` along the middle axis of a dense (outer, length, inner) array.
//
// Each work-item takes one chunk of one line. With TOTALS it writes only the chunk's total; the
// caller scans those, and the second run starts each chunk from the total before it. With KEYED
// the run starts over wherever the key changes. Keys are sorted, one for each position on a line.

// A value stands for `span` positions, and has the key of the last.
#define KEY(n) keys[min(((n) + 1) * args.span, args.key_count) - 1]

KERNEL(scan) {
    __global const Item *values = BUFFER(values), *carries = BUFFER(carries);
    __global Item *results = BUFFER(results);
    __global const long *keys = BUFFER(keys);
    const long lines = args.lines, length = args.length, inner = args.inner;
    const long chunk = args.chunk, chunks = args.chunks;
    const long item = get_global_id(0);
    if (item >= lines * chunks) return;
    const long across = item % inner, part = item / inner % chunks, outer = item / inner / chunks;
    const long first = part * chunk, last = min(first + chunk, length);
    const long start = outer * length * inner + across;

    bool has_carry = !TOTALS && part > 0;
    Item carry = values[start + first * inner], run = carry;
    if (has_carry) carry = carries[item - inner];
    for (long n = first; n < last; n++) {
        const Item value = values[start + n * inner];
        const bool is_new = KEYED && n > 0 && KEY(n) != KEY(n - 1);
        has_carry = has_carry && !is_new;
        run = n == first || is_new ? value : combine(run, value);
        if (!TOTALS) results[start + n * inner] = has_carry ? combine(carry, run) : run;
    }
    if (TOTALS) results[item] = run;
}
