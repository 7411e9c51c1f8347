// Writes values into a strided target, each moved by `unit` times its cell. A negative cell means
// no write. Distances are counted in Items, of which an element has WORDS. AXES lists the axes of
// the work, fastest first; each has a step in the target, the values and the cells.
//
// With CLAIMED, only the index that owns a cell writes to it; see claim.cl. With BY_CELL there is
// one axis and a work-item for each cell, so that the writes are in order.

#define AXIS(n) ADVANCE(n, rest % (Position)args.extent##n); rest /= (Position)args.extent##n;
#define LAST_AXIS(n) ADVANCE(n, rest);
#define ADVANCE(n, coordinate) { \
    const long at = coordinate; \
    place += at * args.target_step##n; \
    source += at * args.value_step##n; \
    index += at * args.cell_step##n; \
}

KERNEL(scatter) {
    __global const long *cells = BUFFER(cells);
    __global const uint *owners = BUFFER(owners);
    __global const Item *values = BUFFER(values);
    __global Item *target = BUFFER(target);
    if (get_global_id(0) >= args.count) return;
    long place = args.start, source = 0, index = 0;
#if BY_CELL
    const long cell = get_global_id(0);
    if (!owners[cell]) return;
    const Position rest = owners[cell] - 1;
    AXES
#else
    Position rest = get_global_id(0);
    AXES
    const long cell = cells[index];
    if (cell < 0 || (CLAIMED && owners[cell] != index + 1)) return;
#endif
    place += cell * args.unit;
    for (int word = 0; word < WORDS; word++) target[place + word] = values[source + word];
}
