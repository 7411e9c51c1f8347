// Integer operations with NumPy's results where C's are undefined. See dialect.py for the words.

T signed_absolute(T a) {
    return a < K(0) ? to_T(-to_U(a)) : a;
}

// The absolute value, which is right for the most negative number too.
U integer_magnitude(T a) {
    return to_MASK(a < K(0)) != (MASK)(0) ? -to_U(a) : to_U(a);
}

// C's `a / b`. A CPU divides integers one by one, but floats by the vector.
T integer_quotient(T a, T b) {
#if LANES > 1 && BITS <= 16
    // The half keeps it far from any whole number. One divisor's reciprocal is taken only once.
    float_v middle = to_float(a) + copysign((float_v)(0.5f), to_float(a));
    return to_T(to_int(middle * ((float_v)(1.0f) / to_float(b))));
#elif LANES > 1 && HAS_FLOAT64
    // Below 2**52, a quotient can't round up to the next whole number.
    ulong_v high_bits = to_ulong(integer_magnitude(a) | integer_magnitude(b)) >> 52;
    if (BITS < 64 || !ANY(high_bits != (ulong_v)(0))) return to_T(to_WIDEST(a) / to_WIDEST(b));
#endif
    return a / b;
}

// C's `a % b`.
T integer_rest(T a, T b) {
    return a - integer_quotient(a, b) * b;
}

T unsigned_divide(T a, T b) {
    T quotient = integer_quotient(a, b == K(0) ? K(1) : b);
    return b == K(0) ? K(0) : quotient;
}

T unsigned_remainder(T a, T b) {
    return integer_rest(a, b == K(0) ? K(1) : b);
}

// Dividing by 0, or the most negative number by -1, would trap on a CPU.
T signed_safe_divisor(T b) {
    return b == K(0) || b == K(-1) ? K(1) : b;
}

T signed_fmod(T a, T b) {
    return integer_rest(a, signed_safe_divisor(b));
}

T signed_remainder(T a, T b) {
    T rest = signed_fmod(a, b);
    return rest != K(0) && (rest ^ b) < K(0) ? (T)(rest + b) : rest;
}

T signed_floor_divide(T a, T b) {
    T divisor = signed_safe_divisor(b);
    T quotient = integer_quotient(a, divisor);
    T rest = a - quotient * divisor;
    quotient -= rest != K(0) && (rest ^ b) < K(0) ? K(1) : K(0);
    return b == K(0) ? K(0) : b == K(-1) ? to_T(-to_U(a)) : quotient;
}

// The caller has refused negative exponents.
T integer_power(T base, T exponent) {
    T result = K(1);
    while (ANY(exponent > K(0))) {
        result = (exponent & K(1)) != K(0) ? to_T(to_U(result) * to_U(base)) : result;
        base = to_T(to_U(base) * to_U(base));
        exponent >>= K(1);
    }
    return result;
}

U integer_euclid(U a, U b) {
    while (ANY(b != (U)(0))) {
        U rest = a % (b == (U)(0) ? (U)(1) : b);
        a = b == (U)(0) ? a : b;
        b = rest;
    }
    return a;
}

T integer_gcd(T a, T b) {
    return to_T(integer_euclid(integer_magnitude(a), integer_magnitude(b)));
}

T integer_lcm(T a, T b) {
    U x = integer_magnitude(a), y = integer_magnitude(b);
    return to_T(x / max(integer_euclid(x, y), (U)(1)) * y);
}

// OpenCL takes a shift count modulo the width; NumPy shifts everything out.
T integer_left_shift(T a, T count) {
    return count >= K(0) && count < K(BITS) ? to_T(to_U(a) << to_U(count)) : K(0);
}

T unsigned_right_shift(T a, T count) {
    return count < K(BITS) ? (T)(a >> count) : K(0);
}

T signed_right_shift(T a, T count) {
    return a >> (count >= K(0) && count < K(BITS) ? count : (T)(K(BITS) - K(1)));
}
