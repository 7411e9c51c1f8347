// One work-item's share of a stable merge. The items lie in the address space SPACE, and positions
// in their row are of the type `Place`.

// Sorted runs of `width` lie one after another in a row of `length`, and are merged in pairs. This
// gives the CHUNK results from `first` on, and where in the row each lies now. Those past the
// row's end are arbitrary items of it.
static inline void merge(
    SPACE const Item *row, Place length, Place width, Place begin, Place first,
    Item *items, Place *sources
) {
    const Place middle = min(begin + width, length), end = min(middle + width, length);
    const Place written = first - begin;
    Place low = max(written - (end - middle), (Place)0), high = min(written, middle - begin);
    while (low < high) {
        const Place taken = (low + high) >> 1;
        if (precedes(row[middle + written - taken - 1], row[begin + taken])) high = taken;
        else low = taken + 1;
    }
    Place left = begin + low, right = middle + written - low;
    Item on_left = row[min(left, end - 1)], on_right = row[min(right, end - 1)];
    UNROLL for (int i = 0; i < CHUNK; i++) {
        const bool takes_right = (left >= middle) | ((right < end) & precedes(on_right, on_left));
        const Place source = takes_right ? right++ : left++;
        items[i] = takes_right ? on_right : on_left;
        sources[i] = min(source, end - 1);
        const Item following = row[min(source + 1, end - 1)];
        if (takes_right) on_right = following;
        else on_left = following;
    }
}
