// Moves a tile's items to their places for one pass. The tile is ordered in local memory first, so
// that neighbouring work-items write neighbouring items. With TRACKED, each item's first position
// in its row moves with it, and the last pass writes only those, as longs.
//
// `ends` is radix_count's result, summed along the tiles. With CHAINED it is radix_chain's links.

#define ITEMS (TILE / GROUP)
#define WARP (GROUP < 32 ? GROUP : 32)
#define WARPS (GROUP / WARP)
#define OWN_DIGITS (DIGITS / GROUP)
#define TILE_BYTES (TILE * (sizeof(Item) + TRACKED * sizeof(Position)))
#define LANES_BYTES (!HAS_PTX * WARPS * DIGITS * sizeof(uint))

#if HAS_PTX
#define WARP_BARRIER asm volatile("bar.warp.sync -1;" ::: "memory")

static inline uint lanes_alike(uint bit) {
    uint lanes;
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1;"
        "  @!p not.b32 %0, %0; }" : "=r"(lanes) : "r"(bit));
    return lanes;
}

// A bit for each lane of the warp that has this digit. Eight votes are quicker than `match.any`.
static inline uint lanes_with(uint digit) {
    uint lanes = ~0u;
    UNROLL for (uint bit = 1; bit < DIGITS; bit *= 4) {
        const uint low = lanes_alike(digit & bit), high = lanes_alike(digit & 2 * bit);
        asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(lanes) : "r"(low), "r"(high));  // All three.
    }
    return lanes;
}
#else
#define WARP_BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#endif

KERNEL(radix_move) {
    // The ordered tile. Before that, with no votes, it is where atomics do `lanes_with`.
    __local ulong space[(TILE_BYTES > LANES_BYTES ? TILE_BYTES : LANES_BYTES) / 8];
    __local Item *ordered = (__local Item *)space;
    __local Position *ordered_origins = (__local Position *)(ordered + TILE);
    __local ushort slots[WARPS][DIGITS];
    __local Position shifts[DIGITS], room[SCAN_ROOM];
    __global uint *state = BUFFER(state);
    const int pass = args.pass;
    const uint me = get_local_id(0), warp = me / WARP, lane = me % WARP;
    const uint needed = needed_passes(state), round = passes_before(pass, needed);
    if (!(needed >> pass & 1)) return;
    __local uint *lanes_by_digit = (__local uint *)space + warp * DIGITS;
    UNROLL for (int n = 0; n < DIGITS; n += WARP) {
        slots[warp][n + lane] = 0;
        if (!HAS_PTX) lanes_by_digit[n + lane] = 0;
    }
#if CHAINED
    __local uint ticket;
    if (me == 0) ticket = atomic_inc(state + TICKETS_START + pass);
    barrier(CLK_LOCAL_MEM_FENCE);
#else
    const uint ticket = get_group_id(0);
#endif
    const uint row = ticket / (uint)args.tiles, tile = ticket - row * (uint)args.tiles;
    const long row_start = row * args.length, tile_start = (long)tile * TILE;
    const int filled = min(args.length - tile_start, (long)TILE);
    const int own_start = warp * WARP * ITEMS + lane;

    // Padding has the greatest key and comes last, so it stays last.
    __global const Item *values = BUFFER(values);
    if (round) values = READ_BY(pass, needed, BUFFER(first), BUFFER(second));
    values += row_start + tile_start + own_start;
    Item items[ITEMS];
    UNROLL for (int i = 0; i < ITEMS; i++) {
        items[i] = i * WARP < filled - own_start ? values[i * WARP] : GREATEST;
    }

    // Each item's digit, and above it how many before it in the warp's items have the same.
    uint ranks[ITEMS];
    UNROLL for (int i = 0; i < ITEMS; i++) {
        const uint digit = digit_of(items[i], pass);
        WARP_BARRIER;
#if HAS_PTX
        const uint lanes = lanes_with(digit);
#else
        atomic_or(lanes_by_digit + digit, 1u << lane);
        WARP_BARRIER;
        const uint lanes = lanes_by_digit[digit];
#endif
        const uint rank = slots[warp][digit] + popcount(lanes & ((1u << lane) - 1));
        WARP_BARRIER;
        if (lanes <= (2u << lane) - 1) {  // The last of those lanes.
            slots[warp][digit] = rank + 1;
            if (!HAS_PTX) lanes_by_digit[digit] = 0;
        }
        ranks[i] = rank * 65536 + digit;
#if HAS_PTX
        asm("" : "+r"(ranks[i]));  // Or the compiler keeps the two halves in two registers.
#endif
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Each work-item looks after some digits. The warps' counts become their first slots.
    const uint own_digit = me * OWN_DIGITS;
    uint in_tile = 0;
    Position slot, lower, all;
    for (int n = 0; n < OWN_DIGITS; n++) {
        UNROLL for (int other = 0; other < WARPS; other++) in_tile += slots[other][own_digit + n];
    }
#if CHAINED
    __global uint *link = (__global uint *)BUFFER(ends) + (long)ticket * DIGITS + me;
    post(link, round, tile ? OWN_COUNT : WHOLE_SUM, in_tile);
#define IN_ROW(digit) state[TOTALS_START + (row * PASSES + pass) * (long)DIGITS + (digit)]
#else
    __global const Position *ends = (__global Position *)BUFFER(ends) + row * args.tiles * DIGITS;
#define IN_ROW(digit) ends[(digit) * args.tiles + args.tiles - 1]
#endif
    Position in_row = 0;
    for (int n = 0; n < OWN_DIGITS; n++) in_row += IN_ROW(own_digit + n);
    group_scan(in_tile, &slot, &all, room);
    for (int n = 0; n < OWN_DIGITS; n++) {
        shifts[own_digit + n] = -slot;
        UNROLL for (int other = 0; other < WARPS; other++) {
            const uint found = slots[other][own_digit + n];
            slots[other][own_digit + n] = slot;
            slot += found;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

#if TRACKED
    __global const Position *origins =
        READ_BY(pass, needed, BUFFER(first_origins), BUFFER(second_origins));
    origins += row_start + tile_start + own_start;
#endif
    UNROLL for (int i = 0; i < ITEMS; i++) {
        const uint own_slot = (ranks[i] >> 16) + slots[warp][ranks[i] & 255];
        ordered[own_slot] = items[i];
#if TRACKED
        const int n = own_start + i * WARP;
        ordered_origins[own_slot] = round && n < filled ? origins[i * WARP] : tile_start + n;
#endif
    }

    // A digit's shift takes an item from its slot to its place in the row.
    group_scan(in_row, &lower, &all, room);
    for (int n = 0; n < OWN_DIGITS; n++) {
#if CHAINED
        const uint before = sum_before(link, round, tile);
        post(link, round, WHOLE_SUM, before + in_tile);
#else
        const Position before = tile ? ends[(own_digit + n) * args.tiles + tile - 1] : 0;
#endif
        shifts[own_digit + n] += lower + before;
        lower += IN_ROW(own_digit + n);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    __global Item *moved = WRITTEN_BY(pass, needed, BUFFER(first), BUFFER(second));
    moved += row_start;
    __global Position *moved_origins =
        WRITTEN_BY(pass, needed, BUFFER(first_origins), BUFFER(second_origins));
    __global long *results = BUFFER(first_origins);
    moved_origins += TRACKED * row_start;
    results += TRACKED * row_start;
#define WRITE(n) { \
    const Item item = ordered[n]; \
    const Position place = shifts[digit_of(item, pass)] + (n); \
    if (TRACKED && needed >> pass == 1) { \
        results[place] = ordered_origins[n]; \
    } else { \
        moved[place] = item; \
        if (TRACKED) moved_origins[place] = ordered_origins[n]; \
    } \
}
    if (filled == TILE) {
        UNROLL for (int i = 0; i < ITEMS; i++) WRITE(i * GROUP + me)
    } else {
        for (uint n = me; n < filled; n += GROUP) WRITE(n)
    }
}
