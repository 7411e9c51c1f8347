// Marks the words that begin accepted draws. A work-item has a run of `blocks` blocks of words.
//
// Its first words may be taken by an earlier run's draw. So it starts a block early, as if a draw
// began there, and all but surely falls into step. That is checked against the run before it.

// Bit i says whether word i of a block is a whole draw. It moves the state to the next block.
static inline uint quick_words(
    Wide *state, bool is_first, const Method *method, const Stream *stream
) {
    uint quick = 0;
    #pragma unroll
    for (int i = 0; i < BLOCK; i += WORDS_PER_STEP) {
        #pragma unroll
        for (int which = 0; which < WORDS_PER_STEP; which++) {
            const Cursor cursor = {*state, which};
            const Word word = word_or_spare(cursor, is_first && i + which == 1, stream);
            quick |= (uint)is_quick(word, method) << (i + which);
        }
        *state = jumped(*state, one_step(stream));
    }
    return quick;
}

KERNEL(rejection_survey) {
    __global const Leaps *leaps = BUFFER(tables);
    __local ulong cells[CELLS];
    __local Position room[SCAN_ROOM];
    __local int taken_at_end[GROUP], doubt_count, has_failed;
    const Stream stream = STREAM_IN(args);
    const Method method = method_of(leaps, &stream, cells);
    const int me = get_local_id(0), blocks = args.blocks;
    const long run = get_global_id(0);
    __global Doubt *doubts = DOUBTS_IN(BUFFER(survey)) + get_group_id(0) * args.slots;
    __global uint *all_marks = MARKS_IN(BUFFER(survey)) + run * blocks;
    if (me == 0) doubt_count = has_failed = 0;
    if (run == 0) *(__global Stream *)BUFFER(survey) = stream;
    barrier(CLK_LOCAL_MEM_FENCE);

    int block = run ? -LOOKS_BACK : 0, taken = run ? 0 : stream.first_word, taken_at_start = 0;
    Wide state = state_after(leaps, &stream, (run * blocks + block) * (BLOCK / WORDS_PER_STEP));
    Position found = 0, before, all;
    for (; block < blocks; block++) {
        if (block == 0) taken_at_start = taken;
        const bool is_first = run * blocks + block == 0;
        const Wide start = state;
        const uint quick = quick_words(&state, is_first, &method, &stream);
        const uint untaken = ~bits_below(taken);
        uint marks = quick & untaken;
        taken = max(taken - BLOCK, 0);
#if LOOKS_BACK
        // These are left until now so that a GPU's work-items take the long way together.
        for (uint slow = ~quick & untaken; slow;) {
            const int at = popcount(~slow & (slow - 1));
            const Jump jump = jump_of(leaps->by[0][at / WORDS_PER_STEP], &stream);
            const Cursor cursor = {jumped(start, jump), at % WORDS_PER_STEP};
            const Word word = word_or_spare(cursor, is_first && at == 1, &stream);
            const Attempt tried = attempt(word, cursor, &method, &stream);
            const uint earlier = marks & bits_below(at), later = ~bits_below(at + tried.words);
            marks = earlier | (uint)tried.is_accepted << at | marks & later;
            slow &= later;
            taken = max(taken, at + tried.words - BLOCK);
            if (block >= 0 && tried.is_undecided) atomic_or(&has_failed, 1);
            if (block >= 0 && tried.is_doubtful) {
                const int slot = atomic_inc(&doubt_count);
                const long place = (long)me << 32 | found + popcount(earlier);
                if (slot < args.slots) doubts[slot] = (Doubt){place, tried.bits};
            }
        }
#endif
        if (block >= 0) {
            all_marks[block] = marks;
            found += popcount(marks);
        }
    }

    taken_at_end[me] = taken;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me && taken_at_end[me - 1] != taken_at_start) atomic_or(&has_failed, 1);
    group_scan(found, &before, &all, room);
    __global Part *part = PARTS_IN(BUFFER(survey)) + get_group_id(0);
    part->before[me] = before;
    if (me == 0) {
        part->found = all;
        part->taken_at_start = taken_at_start;
        part->taken_at_end = taken_at_end[GROUP - 1];
        part->doubt_count = min(doubt_count, (int)args.slots);
        part->has_failed = has_failed || doubt_count > args.slots;
    }
}
