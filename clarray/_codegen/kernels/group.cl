// A scan over the work-items of a group. The file before this one defines the type `Total`, an
// associative `join` of two of them, and `nothing()`, its identity.

#if HAS_PTX
#define SCAN_ROOM (GROUP / 32)

// What the work-item `distance` before this one in its warp of 32 holds, or else its own.
static inline Total from_earlier_lane(Total own, int distance) {
    union { Total total; uint words[sizeof(Total) / 4]; } cell = {own};
    #pragma unroll
    for (int n = 0; n < sizeof(Total) / 4; n++) {
        asm volatile("shfl.sync.up.b32 %0, %0, %1, 0, -1;" : "+r"(cell.words[n]) : "r"(distance));
    }
    return cell.total;
}
#else
#define SCAN_ROOM GROUP
#endif

// Gives the join of what the earlier work-items hold, and the whole group's. Every work-item must
// call it, and pass a barrier before `room` is used again.
// PoCL 3's compiler crashes on two calls of it unless they are inlined early.
__attribute__((always_inline))
static inline void group_scan(Total own, Total *before, Total *all, __local Total *room) {
    const int me = get_local_id(0);
#if HAS_PTX
    const int lane = me % 32, warp = me / 32;
    #pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const Total earlier = from_earlier_lane(own, distance);
        if (lane >= distance) own = join(earlier, own);
    }
    if (lane == 31) room[warp] = own;
    const Total in_warp = from_earlier_lane(own, 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    *before = nothing();
    *all = room[0];
    #pragma unroll
    for (int other = 1; other < GROUP / 32; other++) {
        if (other == warp) *before = *all;
        *all = join(*all, room[other]);
    }
    if (lane) *before = join(*before, in_warp);
#else
    room[me] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int distance = 1; distance < GROUP; distance *= 2) {
        if (me >= distance) own = join(room[me - distance], own);
        barrier(CLK_LOCAL_MEM_FENCE);
        room[me] = own;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    *all = room[GROUP - 1];
    *before = me ? room[me - 1] : nothing();
#endif
}
