// Reading a mask 16 elements at a time. Each group takes one part of it, `span` elements long.

// Bit i says whether byte i is other than zero.
static inline uint marks_in(ulong bytes) {
    const ulong low_bits = 0x7f7f7f7f7f7f7f7ful;
    return ((((bytes & low_bits) + low_bits) | bytes) & ~low_bits) * 0x0002040810204081ul >> 56;
}

// Bit i says whether element `first + i` is true and before `end`. `first` is a multiple of 16.
static inline uint marks_at(__global const uchar *mask, long first, long end) {
    if (first + 16 <= end) {
        const ulong2 bytes = vload2(0, (__global const ulong *)(mask + first));
        return marks_in(bytes.x) | marks_in(bytes.y) << 8;
    }
    uint marks = 0;
    for (int i = 0; i < end - first; i++) marks |= (mask[first + i] != 0) << i;
    return marks;
}

#define LOWEST_BIT(marks) popcount(~(marks) & ((marks) - 1))
