// Makes group.cl join intervals, each a least and a greatest integer.

typedef long2 Total;

static inline Total nothing(void) { return (Total)(LONG_MAX, LONG_MIN); }

static inline Total join(Total a, Total b) { return (Total)(min(a.x, b.x), max(a.y, b.y)); }
