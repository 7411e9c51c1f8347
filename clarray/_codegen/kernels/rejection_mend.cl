// Puts the host's values in the places of a report's doubts.

KERNEL(rejection_mend) {
    __global const Summary *summary = BUFFER(report);
    __global const Item *values = BUFFER(values);
    const long n = get_global_id(0);
    if (n < summary->doubt_count) {
        ((__global Item *)BUFFER(results))[DOUBTS_OF(summary)[n].index] = values[n];
    }
}
