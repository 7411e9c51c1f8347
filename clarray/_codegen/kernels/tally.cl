// Makes group.cl add up counts, of the type `Position`.

typedef Position Total;

static inline Total nothing(void) { return 0; }

static inline Total join(Total a, Total b) { return a + b; }
