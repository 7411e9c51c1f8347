// One group adds up a survey's parts, lists their doubts, and finds the word that begins the last
// draw. That is -1 if the survey fell short or can't be trusted.

KERNEL(rejection_report) {
    __global const Part *parts = PARTS_IN(BUFFER(survey));
    __global Summary *summary = BUFFER(report);
    __local Position room[SCAN_ROOM];
    __local long last_part, last_index, last_word;
    __local int doubt_count, has_failed;
    const int me = get_local_id(0);
    if (me == 0) last_part = last_word = -1, doubt_count = has_failed = 0;
    const long share = (args.parts + GROUP - 1) / GROUP, end = min((me + 1) * share, args.parts);
    Position found = 0, start, all;
    for (long n = me * share; n < end; n++) found += parts[n].found;
    barrier(CLK_LOCAL_MEM_FENCE);
    group_scan(found, &start, &all, room);

    for (long n = me * share; n < end; start += parts[n++].found) {
        __global const Part *part = parts + n;
        if (part->has_failed || (n && part[-1].taken_at_end != part->taken_at_start)) {
            atomic_or(&has_failed, 1);
        }
        if (start < args.count && args.count <= start + part->found) {
            last_part = n, last_index = args.count - 1 - start;
        }
        for (int i = 0; i < part->doubt_count; i++) {
            const Doubt doubt = DOUBTS_IN(BUFFER(survey))[n * args.slots + i];
            const long index = start + part->before[doubt.index >> 32] + (uint)doubt.index;
            const int slot = index < args.count ? atomic_inc(&doubt_count) : INT_MAX;
            if (slot < args.capacity) DOUBTS_OF(summary)[slot] = (Doubt){index, doubt.bits};
        }
        STARTS_OF(summary)[n] = start;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (last_part >= 0) {
        __global const Part *part = parts + last_part;
        long left = last_index - part->before[me];
        if (left >= 0 && (me == GROUP - 1 || last_index < part->before[me + 1])) {
            __global const uint *all_marks = MARKS_IN(BUFFER(survey));
            long block = (last_part * GROUP + me) * args.blocks;
            for (; left >= popcount(all_marks[block]); block++) left -= popcount(all_marks[block]);
            uint marks = all_marks[block];
            for (; left; left--) marks &= marks - 1;
            last_word = block * BLOCK + popcount(~marks & (marks - 1));
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (me == 0) {
        const bool is_sound = !has_failed && doubt_count <= args.capacity;
        *summary = (Summary){is_sound ? last_word : -1, doubt_count};
    }
}
