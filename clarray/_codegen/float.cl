// Floating-point operations that are not one built-in. See dialect.py for the words.

T float_remainder(T a, T b) {
    T rest = builtin_fmod(a, b);
    T floored = (b < K(0)) != (rest < K(0)) ? rest + b : rest;
    return rest == K(0) ? copysign(K(0), b) : floored;
}

// Dividing and then flooring would be off by one where the quotient rounds up to a whole number.
T float_floor_divide(T a, T b) {
    T rest = builtin_fmod(a, b);
    // NVIDIA's division takes a slow path for a dividend of zero.
    T quotient = (b == K(0) ? a : a == rest ? b : a - rest) / b;
    quotient = a == rest ? K(0) : quotient;
    quotient = rest != K(0) && (b < K(0)) != (rest < K(0)) ? quotient - K(1) : quotient;
    T whole = floor(quotient);
    whole = quotient - whole > K(0.5) ? whole + K(1) : whole;
    return quotient == K(0) ? copysign(K(0), a) * copysign(K(1), b) : whole;
}

T float_logaddexp(T a, T b) {
    T sum = (a > b ? a : b) + log1p(exp(-fabs(a - b)));
    return a == b ? a + K(LN2) : sum;
}

T float_logaddexp2(T a, T b) {
    T sum = (a > b ? a : b) + log1p(exp2(-fabs(a - b))) * (K(1) / K(LN2));
    return a == b ? a + K(1) : sum;
}

T float_spacing(T a) {
    T next = nextafter(a, a < K(0) ? K(-inf) : K(inf));
    return isinf(a) ? K(nan) : next - a;
}

T float_ldexp(T a, long_v exponent) {
    int_v count = to_int(clamp(exponent, (long_v)(-4096), (long_v)(4096)));
    T result = ldexp(a, count);
    // PoCL rounds a subnormal result twice. Here only the multiplication rounds.
    return fabs(result) <= K(TINY) ? ldexp(a, count + 64) * K(0x1p-64) : result;
}

T float_fraction(T a) {
    return copysign(isinf(a) ? K(0) : a - trunc(a), a);
}

// Drivers disagree on frexp of infinities and NaN, and PoCL 3 is wrong beside zeros and subnormals.
T float_frexp(T a, int_v *exponent) {
    MASK is_ordinary = isfinite(a) && a != K(0), is_subnormal = is_ordinary && fabs(a) < K(TINY);
    T normal = is_subnormal ? a * K(0x1p64) : is_ordinary ? a : K(0.5);
    T mantissa = frexp(normal, exponent);
    *exponent -= to_int(is_subnormal ? K(64) : K(0));
    return is_ordinary ? mantissa : a;
}

T float_mantissa(T a) {
    int_v exponent;
    return float_frexp(a, &exponent);
}

int_v float_exponent(T a) {
    int_v exponent;
    float_frexp(a, &exponent);
    return exponent;
}

int_v float_to_int(T a) {
    return to_int(fabs(a) < K(2147483648) ? a : K(-2147483648));
}

long_v float_to_long(T a) {
    return to_long(fabs(a) < K(9223372036854775808) ? a : K(-9223372036854775808));
}

ulong_v float_to_ulong(T a) {
    T top_bit = K(9223372036854775808);
    ulong_v low = as_ulong(float_to_long(a >= top_bit ? a - top_bit : a));
    return to_long(a >= top_bit) != (long_v)(0) ? low ^ (ulong_v)(0x8000000000000000ul) : low;
}

// float16 values are held as floats. These two round to and from their 16 bits.
ushort_v half_encode(T a) {
    ushort_v bits;
    vstore_half(a, 0, (__private half *)&bits);
    return bits;
}

T half_decode(ushort_v bits) {
    return vload_half(0, (__private const half *)&bits);
}

T half_nextafter(T a, T b) {
    int_v step = (a < b) == (a > K(0)) ? (int_v)(1) : (int_v)(-1);
    T next = half_decode(to_ushort(to_int(half_encode(a)) + step));
    next = a == K(0) ? copysign(K(5.9604644775390625e-8), b) : next;
    return isnan(a) || isnan(b) ? K(nan) : a == b ? b : next;
}

// Unlike the wider floats', NumPy's float16 spacing is always the distance upwards.
T half_spacing(T a) {
    return isinf(a) ? K(nan) : half_nextafter(a, K(inf)) - a;
}
