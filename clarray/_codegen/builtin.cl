// Built-ins that one driver gets wrong, or that have a quicker way. See dialect.py for the words.

// In PoCL 3, one float lane of 2^23 or more, or NaN, spoils sin, cos and tan in the small lanes.
MASK builtin_is_large_angle(T a) {
    return !(fabs(a) < K(8388608));
}

T builtin_sin(T a) {
#if IS_POCL && LANES > 1 && BITS == 32
    MASK is_large = builtin_is_large_angle(a);
    T result = sin(is_large ? K(0) : a);
    return ANY(is_large) ? (is_large ? sin(a) : result) : result;
#else
    return sin(a);
#endif
}

T builtin_cos(T a) {
#if IS_POCL && LANES > 1 && BITS == 32
    MASK is_large = builtin_is_large_angle(a);
    T result = cos(is_large ? K(0) : a);
    return ANY(is_large) ? (is_large ? cos(a) : result) : result;
#else
    return cos(a);
#endif
}

T builtin_tan(T a) {
#if IS_POCL && LANES > 1 && BITS == 32
    MASK is_large = builtin_is_large_angle(a);
    T result = tan(is_large ? K(0) : a);
    return ANY(is_large) ? (is_large ? tan(a) : result) : result;
#else
    return tan(a);
#endif
}

// In PoCL 3 with AVX-512, a double base at either end of the range, or NaN, spoils other lanes.
T builtin_any_pow(T a, T b) {
#if IS_POCL && LANES > 1 && BITS == 64
    MASK is_ordinary = fabs(a) >= K(0x1p-1021) && fabs(a) < K(0x1p1023), is_zero = a == K(0);
    MASK is_rare = !is_ordinary && !is_zero;
    T power = pow(is_ordinary ? a : copysign(K(1), a), b);
    if (ANY(is_rare)) {
        for (int lane = 0; lane < LANES; lane++) {
            power[lane] = is_rare[lane] ? pow(a[lane], b[lane]) : power[lane];
        }
    }
    T of_zero = b > K(0) ? K(0) : b < K(0) ? K(inf) : b + K(1);
    return is_zero ? (power < K(0) ? -of_zero : of_zero) : power;
#else
    return pow(a, b);
#endif
}

// Whole and half exponents up to 4 take a few multiplications, which are within 4 ulps.
T builtin_pow(T a, T b) {
    T size = fabs(b), whole = floor(size);
    MASK is_half = size - whole == K(0.5), is_simple = size <= K(4) && (is_half || size == whole)
        && fabs(a) > K(0x1p-30) && fabs(a) < K(0x1p30);
    T power = K(1);
    if (ANY(is_simple)) {
        T square = a * a;
        power = whole == K(1) ? a : power;
        power = whole >= K(2) ? square : power;
        power = whole >= K(3) ? square * (whole == K(3) ? a : square) : power;
        if (ANY(is_half)) {
            power = is_half ? power * sqrt(a) : power;
        }
        if (ANY(b < K(0))) {
            power = b < K(0) ? K(1) / power : power;
        }
    }
    if (ANY(!is_simple)) {
        power = is_simple ? power : builtin_any_pow(a, b);
    }
    return power;
}

// In PoCL 3 with AVX-512, the double vector form may never return for extreme operands.
T builtin_fmod(T a, T b) {
#if IS_POCL && LANES > 1 && BITS == 64
    T dividend = a == K(0) ? K(1) : a;
    MASK is_ordinary = fabs(dividend) > K(0x1p-500) && fabs(dividend) < K(0x1p500)
        && fabs(b) > K(0x1p-500) && fabs(b) < K(0x1p500);
    if (!ANY(!is_ordinary)) {
        return a == K(0) ? a : fmod(dividend, b);
    }
    for (int lane = 0; lane < LANES; lane++) {
        a[lane] = fmod(a[lane], b[lane]);
    }
    return a;
#else
    return fmod(a, b);
#endif
}
