// Counts the true elements in each part of a mask.

#define RUN 64  // On a CPU, so many vectors are added up as bytes.

KERNEL(mask_count) {
    __global const uchar *mask = BUFFER(mask);
    __local Position room[SCAN_ROOM];
    const long part = get_group_id(0), end = min((part + 1) * args.span, args.length);
    Position found = 0, before, all;
    long n = part * args.span + 16 * get_local_id(0);
#if GROUP == 1
    for (; n + 16 * RUN <= end; n += 16 * RUN) {
        uchar16 counts = 0;
        for (int i = 0; i < RUN; i++) counts += min(vload16(i, mask + n), (uchar16)1);
        const ushort8 pairs = convert_ushort8(counts.lo) + convert_ushort8(counts.hi);
        const ushort4 fours = pairs.lo + pairs.hi;
        found += fours.x + fours.y + fours.z + fours.w;
    }
#endif
    for (; n < end; n += 16 * GROUP) found += popcount(marks_at(mask, n, end));
    group_scan(found, &before, &all, room);
    if (get_local_id(0) == 0) ((__global long *)BUFFER(counts))[part] = all;
}
