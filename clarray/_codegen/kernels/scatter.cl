// Writes each value at its own place, counted in WORDs. A negative place means no write.

KERNEL(scatter) {
    __global WORD *target = (__global WORD *)BUFFER(target) - args.start;
    __global const WORD *values = BUFFER(values);
    __global const long *places = BUFFER(places);
    const long count = args.count;
    const long n = get_global_id(0);
    if (n >= count || places[n] < 0) return;
    for (int word = 0; word < WORDS; word++) target[places[n] + word] = values[n * WORDS + word];
}
