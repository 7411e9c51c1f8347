// Makes the words again, and writes the draws of those that are marked. A TEAM of work-items takes
// neighbouring words, so that it writes neighbouring results, and goes through RUNS runs.

KERNEL(rejection_write) {
    __global const Leaps *leaps = BUFFER(tables);
    __local ulong cells[CELLS];
    const Stream stream = *(__global const Stream *)BUFFER(survey);
    const Method method = method_of(leaps, &stream, cells);
    barrier(CLK_LOCAL_MEM_FENCE);
    const int lane = get_local_id(0) % TEAM, blocks = RUNS * args.blocks;
    const long run = get_global_id(0) / TEAM * RUNS, part = run / GROUP;
    const uint before = PARTS_IN(BUFFER(survey))[part].before[run % GROUP];
    const long start = STARTS_OF(BUFFER(report))[part] + before;
    if (start >= args.count) return;
    __global const uint *all_marks = MARKS_IN(BUFFER(survey)) + run * args.blocks;
    __global Item *results = (__global Item *)BUFFER(results) + start;
    const uint wanted = min(args.count - start, (long)INT_MAX);
    const long first = run * args.blocks * BLOCK + lane;
    const Jump stride = jump_of((Leap){STRIDE}, &stream);
    Cursor cursor = {state_after(leaps, &stream, first / WORDS_PER_STEP), first % WORDS_PER_STEP};
    Word word = word_or_spare(cursor, first == 1, &stream);
    uint written = 0, next_marks = *all_marks;
    for (int block = 0; block < blocks; block++) {
        const uint marks = next_marks;
        next_marks = *++all_marks;  // Early, to hide the wait. The survey has one to spare.
        for (int i = 0; i < BLOCK; i += TEAM) {
            const int at = lane + i;
            const uint index = written + popcount(marks & (1u << at) - 1);
            if (marks & 1u << at && index < wanted) {
                results[index] = result_of(word, cursor, &method, &stream);
            }
#if TEAM == 1
            advance(&cursor, 1, stride);
            word = word_or_spare(cursor, first + block + at == 0, &stream);
#else
            cursor.state = jumped(cursor.state, stride);
            word = word_at(cursor);
#endif
        }
        written += popcount(marks);
    }
}
