// Where each value belongs in a sorted table: before its equals, or with RIGHT after them.

KERNEL(search) {
    __global const Item *table = BUFFER(table), *values = BUFFER(values);
    __global long *places = BUFFER(places);
    const long length = args.length, count = args.count;
    const long n = get_global_id(0);
    if (n >= count) return;
    const Item value = values[n];
    long low = 0, high = length;
    while (low < high) {
        const long middle = (low + high) / 2;
        if (RIGHT ? precedes(value, table[middle]) : !precedes(table[middle], value)) high = middle;
        else low = middle + 1;
    }
    places[n] = low;
}
