// Where each value belongs in a sorted table: before its equals, or with RIGHT after them.

KERNEL void search(
    __global const Item *table, __global const Item *values, __global long *places,
    const long length, const long count
) {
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
