// Threefry-2x32 with 20 rounds: Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy
// as 1, 2, 3". Its twin for the host is in _routines/random_bits.py. See dialect.py for the words.

void random_mix(uint_v *x, uint_v *y, uint distance) {
    *x += *y;
    *y = rotate(*y, (uint_v)(distance)) ^ *x;
}

// Four rounds, and then the next two words of the key.
void random_stage(uint_v *x, uint_v *y, uint stage, uint_v for_x, uint_v for_y) {
    random_mix(x, y, stage % 2 ? 13 : 17);
    random_mix(x, y, stage % 2 ? 15 : 29);
    random_mix(x, y, stage % 2 ? 26 : 16);
    random_mix(x, y, stage % 2 ? 6 : 24);
    *x += for_x;
    *y += for_y + stage;
}

// Each pair of words is one ulong, the first word in its low half.
T random_threefry(T counter, T key) {
    uint_v k0 = to_uint(key), k1 = to_uint(key >> 32), k2 = k0 ^ k1 ^ 0x1BD11BDAu;
    uint_v x = to_uint(counter) + k0, y = to_uint(counter >> 32) + k1;
    random_stage(&x, &y, 1, k1, k2);
    random_stage(&x, &y, 2, k2, k0);
    random_stage(&x, &y, 3, k0, k1);
    random_stage(&x, &y, 4, k1, k2);
    random_stage(&x, &y, 5, k2, k0);
    return upsample(y, x);
}
