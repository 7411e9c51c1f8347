// Writes the places that bisect.cl finds.

KERNEL(search) {
    Item items[BATCH];
    Position places[BATCH];
    bisect(BUFFER(table), args.length, BUFFER(values), args.count, items, places);
    #pragma unroll
    for (int i = 0; i < BATCH; i++) {
        if (NTH(i) < args.count) ((__global long *)BUFFER(results))[NTH(i)] = places[i];
    }
}
