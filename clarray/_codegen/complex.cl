// Complex numbers, with C99's branch cuts and special values. See dialect.py for the words.

C complex_make(T re, T im) {
    C z;
    z.re = re;
    z.im = im;
    return z;
}

C complex_select(MASK condition, C a, C b) {
    return complex_make(condition ? a.re : b.re, condition ? a.im : b.im);
}

MASK complex_isnan(C z) {
    return isnan(z.re) || isnan(z.im);
}

MASK complex_nonzero(C z) {
    return z.re != K(0) || z.im != K(0);
}

MASK complex_less(C a, C b) {
    return (a.re < b.re && !isnan(a.im) && !isnan(b.im)) || (a.re == b.re && a.im < b.im);
}

MASK complex_less_equal(C a, C b) {
    return (a.re < b.re && !isnan(a.im) && !isnan(b.im)) || (a.re == b.re && a.im <= b.im);
}

C complex_maximum(C a, C b) {
    return complex_select(complex_isnan(a) || complex_less_equal(b, a), a, b);
}

C complex_minimum(C a, C b) {
    return complex_select(complex_isnan(a) || complex_less_equal(a, b), a, b);
}

C complex_fmax(C a, C b) {
    return complex_select(complex_isnan(b) || complex_less_equal(b, a), a, b);
}

C complex_fmin(C a, C b) {
    return complex_select(complex_isnan(b) || complex_less_equal(a, b), a, b);
}

C complex_add(C a, C b) {
    return complex_make(a.re + b.re, a.im + b.im);
}

C complex_subtract(C a, C b) {
    return complex_make(a.re - b.re, a.im - b.im);
}

C complex_multiply(C a, C b) {
    return complex_make(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

C complex_scale(C z, T factor) {
    return complex_make(z.re * factor, z.im * factor);
}

// Smith's method: dividing through by the larger part keeps squares from overflowing.
C complex_divide(C a, C b) {
    MASK is_wide = fabs(b.re) >= fabs(b.im);
    T large = is_wide ? b.re : b.im, small = is_wide ? b.im : b.re;
    T ratio = small / large;
    C wide = complex_make(a.re + a.im * ratio, a.im - a.re * ratio);
    C tall = complex_make(a.re * ratio + a.im, a.im * ratio - a.re);
    C quotient = complex_scale(complex_select(is_wide, wide, tall), K(1) / (large + small * ratio));
    return complex_select(complex_nonzero(b), quotient, complex_scale(a, K(inf)));
}

C complex_reciprocal(C z) {
    MASK is_wide = fabs(z.re) >= fabs(z.im);
    T large = is_wide ? z.re : z.im, small = is_wide ? z.im : z.re;
    T ratio = small / large;
    T norm = large + small * ratio;
    return complex_make((is_wide ? K(1) : ratio) / norm, (is_wide ? -ratio : K(-1)) / norm);
}

C complex_sign(C z) {
    T size = hypot(z.re, z.im);
    C unit = complex_make(z.re / size, z.im / size);
    C along_re = complex_make(copysign(K(1), z.re), K(0));
    C along_im = complex_make(K(0), copysign(K(1), z.im));
    C infinite = complex_select(isinf(z.re), along_re, along_im);
    infinite = complex_select(isinf(z.re) && isinf(z.im), complex_make(K(nan), K(nan)), infinite);
    unit = complex_select(isinf(size), infinite, unit);
    return complex_select(size == K(0), complex_make(K(0), K(0)), unit);
}

C complex_sqrt(C z) {
    T larger = fmax(fabs(z.re), fabs(z.im));
    // Scaled by an even power of two, so that the sum below neither overflows nor loses bits.
    T root_of_scale = larger > K(MAX) / K(4) ? K(0.5) : larger < K(TINY) * K(4) ? K(1) / K(EPS) : K(1);
    C w = complex_scale(z, root_of_scale * root_of_scale);
    T major = sqrt((fabs(w.re) + hypot(w.re, w.im)) * K(0.5)) / root_of_scale;
    T minor = major == K(0) ? K(0) : fabs(z.im) / (K(2) * major);
    C root = complex_make(z.re < K(0) ? minor : major, copysign(z.re < K(0) ? major : minor, z.im));
    return complex_select(isinf(z.im), complex_make(K(inf), z.im), root);
}

// factor * scale * exp(x), finite wherever the product is; an exact zero factor stays zero.
T complex_times_exp(T factor, T scale, T x) {
    // Beside a subnormal factor, exp(x) may be more than the square of the largest number.
    MASK once = x > K(LARGE_LOG), twice = x > K(2) * K(LARGE_LOG);
    T rest = scale * exp(x - (twice ? K(2) : once ? K(1) : K(0)) * K(LARGE_LOG));
    T product = factor * (once ? K(LARGE) : K(1)) * rest * (twice ? K(LARGE) : K(1));
    return factor == K(0) ? factor * scale : product;
}

C complex_exp(C z) {
    T re = complex_times_exp(builtin_cos(z.im), K(1), z.re);
    C power = complex_make(re, complex_times_exp(builtin_sin(z.im), K(1), z.re));
    C at_infinity = complex_make(fmax(z.re, K(0)), z.re > K(0) ? K(nan) : K(0));
    return complex_select(isinf(z.re) && !isfinite(z.im), at_infinity, power);
}

C complex_exp2(C z) {
    return complex_exp(complex_scale(z, K(LN2)));
}

C complex_expm1(C z) {
    T half_sine = builtin_sin(z.im * K(0.5));
    T re = expm1(z.re) * builtin_cos(z.im) - K(2) * half_sine * half_sine;
    return complex_make(re, exp(z.re) * builtin_sin(z.im));
}

// log|z|, accurate near the unit circle and at both ends of the range.
T complex_log_size(C z) {
    T x = fabs(z.re), y = fabs(z.im);
    T large = x > y ? x : y, small = x > y ? y : x;
    T scale = large > K(MAX) / K(2) ? K(0.5) : large < K(TINY) ? K(1) / K(EPS) : K(1);
    T size = hypot(x * scale, y * scale);
    T near_one = K(0.5) * log1p(fma(small, small, (large - K(1)) * (large + K(1))));
    return size > K(0.71) && size < K(1.73) ? near_one : log(size) - log(scale);
}

C complex_log(C z) {
    return complex_make(complex_log_size(z), atan2(z.im, z.re));
}

C complex_log2(C z) {
    return complex_scale(complex_log(z), K(1) / K(LN2));
}

C complex_log10(C z) {
    return complex_scale(complex_log(z), K(1) / K(LN10));
}

C complex_log1p(C z) {
    C sum = complex_make(z.re + K(1), z.im);
    // Adding 1 would round away most of a small number.
    T near_zero = K(0.5) * log1p(z.re * (z.re + K(2)) + z.im * z.im);
    MASK is_small = fabs(z.re) < K(0.25) && fabs(z.im) < K(0.5);
    return complex_make(is_small ? near_zero : complex_log_size(sum), atan2(sum.im, sum.re));
}

// Like NumPy, it multiplies out whole exponents below 100, so that (1+1j)**2 is exactly 2j.
C complex_power(C a, C b) {
    C one = complex_make(K(1), K(0));
    MASK is_whole = b.im == K(0) && fabs(b.re) < K(100) && b.re == trunc(b.re);
    T count = is_whole ? fabs(b.re) : K(0);
    C power = one, square = a;
    // NumPy starts from 1, which makes NaN of an infinity, except for the exponents 1, 2 and 3.
    MASK is_started = b.re < K(0) || b.re > K(3);
    while (ANY(count > K(0))) {
        T rest = floor(count * K(0.5));
        MASK is_odd = count != rest * K(2);
        C product = complex_select(is_started, complex_multiply(power, square), square);
        power = complex_select(is_odd, product, power);
        is_started = is_started || is_odd;
        square = complex_multiply(square, square);
        count = rest;
    }
    power = complex_select(b.re < K(0), complex_divide(one, power), power);
    if (ANY(!is_whole)) {
        power = complex_select(is_whole, power, complex_exp(complex_multiply(b, complex_log(a))));
    }
    T of_zero = b.re > K(0) ? K(0) : K(nan);
    power = complex_select(complex_nonzero(a), power, complex_make(of_zero, of_zero));
    return complex_select(complex_nonzero(b), power, one);
}

// factor * cosh(x) and factor * sinh(x), finite wherever the product is.
T complex_times_cosh(T factor, T x) {
    T far = complex_times_exp(factor, K(0.5), fabs(x));
    return fabs(x) < K(80) ? factor * cosh(x) : far;
}

T complex_times_sinh(T factor, T x) {
    T far = complex_times_exp(factor, copysign(K(0.5), x), fabs(x));
    return x == K(0) && isnan(factor) ? x : fabs(x) < K(80) ? factor * sinh(x) : far;
}

C complex_sinh(C z) {
    T re = isinf(z.re) && !isfinite(z.im) ? z.re : complex_times_sinh(builtin_cos(z.im), z.re);
    return complex_make(re, complex_times_cosh(builtin_sin(z.im), z.re));
}

C complex_cosh(C z) {
    T re = isinf(z.re) && !isfinite(z.im) ? K(inf) : complex_times_cosh(builtin_cos(z.im), z.re);
    return complex_make(re, complex_times_sinh(builtin_sin(z.im), z.re));
}

// Kahan's form, which has no cancellation.
C complex_tanh(C z) {
    T t = builtin_tan(z.im), s = sinh(z.re);
    T secant2 = K(1) + t * t;
    T norm = K(1) + secant2 * s * s;
    C near = complex_make(secant2 * sqrt(K(1) + s * s) * s / norm, t / norm);
    T tail = K(4) * t / secant2 * exp(K(-2) * fabs(z.re));
    C far = complex_make(copysign(K(1), z.re), isfinite(z.im) ? tail : K(0));
    MASK is_far = fabs(z.re) > K(20) && (isfinite(z.im) || isinf(z.re));
    C result = complex_select(is_far, far, near);
    return complex_make(z.re == K(0) ? z.re : result.re, z.im == K(0) ? z.im : result.im);
}

C complex_times_i(C z) {
    return complex_make(-z.im, z.re);
}

C complex_over_i(C z) {
    return complex_make(z.im, -z.re);
}

C complex_sin(C z) {
    return complex_over_i(complex_sinh(complex_times_i(z)));
}

C complex_cos(C z) {
    return complex_cosh(complex_times_i(z));
}

C complex_tan(C z) {
    return complex_over_i(complex_tanh(complex_times_i(z)));
}

// Past this size the inverse functions equal their asymptotes, and their formulas may overflow.
MASK complex_is_huge(C z) {
    return fmax(fabs(z.re), fabs(z.im)) > K(1) / K(EPS);
}

// asin and acos follow Kahan's "Branch Cuts for Complex Elementary Functions".
C complex_asin(C z) {
    C minus = complex_sqrt(complex_make(K(1) - z.re, -z.im));
    C plus = complex_sqrt(complex_make(K(1) + z.re, z.im));
    MASK is_huge = complex_is_huge(z);
    T re = atan2(z.re, is_huge ? fabs(z.im) : fabs(minus.re * plus.re - minus.im * plus.im));
    T im = is_huge ? complex_log_size(z) + K(LN2) : asinh(minus.re * plus.im - minus.im * plus.re);
    return complex_make(z.re == K(0) ? z.re : re, copysign(im, z.im));
}

C complex_acos(C z) {
    C minus = complex_sqrt(complex_make(K(1) - z.re, -z.im));
    C plus = complex_sqrt(complex_make(K(1) + z.re, z.im));
    T re = complex_is_huge(z) ? atan2(fabs(z.im), z.re) : K(2) * atan2(minus.re, plus.re);
    return complex_make(z.re == K(0) ? K(PI) / K(2) : re, -complex_asin(z).im);
}

C complex_asinh(C z) {
    return complex_over_i(complex_asin(complex_times_i(z)));
}

C complex_acosh(C z) {
    C angle = complex_acos(z);
    return complex_make(fabs(angle.im), copysign(angle.re, z.im));
}

C complex_atanh(C z) {
    T x = fabs(z.re), y = fabs(z.im);
    T distance = hypot(K(1) - x, y);
    T re = K(0.25) * log1p(K(4) * x / distance / distance);
    re = distance < K(EPS) ? K(0.5) * (K(LN2) - log(distance)) : re;
    T im = K(0.5) * atan2(K(2) * y, (K(1) - x) * (K(1) + x) - y * y);
    im = x == K(1) && y != K(0) ? K(0.5) * atan2(K(2), -y) : im;
    T half_size = hypot(x * K(0.5), y * K(0.5));
    T far = isinf(half_size) ? K(0) : x * K(0.25) / half_size / half_size;
    MASK is_huge = complex_is_huge(z);
    re = x == K(0) ? x : is_huge ? far : re;
    im = is_huge && !isnan(y) && !isnan(half_size) ? K(PI) / K(2) : im;
    return complex_make(copysign(re, z.re), copysign(im, z.im));
}

C complex_atan(C z) {
    return complex_over_i(complex_atanh(complex_times_i(z)));
}
