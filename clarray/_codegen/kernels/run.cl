// Makes group.cl scan items by `combine`, in runs: a total that holds the head of a run leaves out
// all that came before the head.

enum { EMPTY, CONTINUES, HAS_HEAD };

typedef struct { Item value; int state; } Total;

static inline Total nothing(void) { return (Total){ZERO, EMPTY}; }

static inline Total join(Total a, Total b) {
    if (b.state == EMPTY) return a;
    if (a.state == EMPTY || b.state == HAS_HEAD) return b;
    return (Total){combine(a.value, b.value), a.state};
}
