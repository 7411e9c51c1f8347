// Writes each value at its own place, counted in WORDs. A negative place means no write.

KERNEL void scatter(
    __global WORD *target, __global const long *places, __global const WORD *values,
    const long count
) {
    const long n = get_global_id(0);
    if (n >= count || places[n] < 0) return;
    for (int word = 0; word < WORDS; word++) target[places[n] + word] = values[n * WORDS + word];
}
