// SciPy's special functions, where they are not just a built-in. See dialect.py for the words.
// Intel's tgamma and lgamma are slower than SciPy, and OpenCL promises no accuracy for lgamma.

// The logarithm of gamma(2 + t), for |t| <= 1/2, by its Taylor series. The first coefficient is 1
// less Euler's constant, and that of t^k is (-1)^k (zeta(k) - 1) / k.
T special_log_gamma_near_two(T t) {
    const T coefficients[] = {
        K(0.42278433509846713), K(0.3224670334241132), K(-0.0673523010531981),
        K(0.020580808427784546), K(-0.007385551028673986), K(0.0028905103307415234),
        K(-0.001192753911703261), K(0.0005096695247430425), K(-0.00022315475845357936),
        K(9.945751278180853e-05), K(-4.492623673813314e-05), K(2.0507212775670694e-05),
        K(-9.439488275268395e-06), K(4.374866789907487e-06), K(-2.039215753801366e-06),
        K(9.55141213040742e-07), K(-4.492469198764566e-07), K(2.1207184805554667e-07),
        K(-1.00432248239681e-07), K(4.769810169363981e-08), K(-2.2711094608943164e-08),
        K(1.0838659214896955e-08), K(-5.183475041970047e-09), K(2.4836745438024785e-09),
        K(-1.1921401405860912e-09),
    };
    T sum = K(0);
#pragma unroll
    for (int k = BITS == 32 ? 11 : 24; k >= 0; k--) {
        sum = (sum + coefficients[k]) * t;
    }
    return sum;
}

// `product` times the factors by which gamma(a) is more, or below 1.5 less, than gamma near 2.
T special_times_factors(T product, T a) {
    T steps = rint(a) - K(2), factor = steps < K(0) ? a : a - steps;
    for (T left = fabs(steps); ANY(left > K(0)); left -= K(1), factor += K(1)) {
        product *= left > K(0) ? factor : K(1);
    }
    return product;
}

T special_gamma(T a) {
    // Beyond 200 it has overflowed or vanished, and only the sign is left to find.
    T fraction = a - K(2) * floor(a * K(0.5));
    T near = fabs(a) < K(200) ? a : a < K(0) && isfinite(a) ? fraction - K(200) : K(200);
    T logarithm = special_log_gamma_near_two(near - rint(near));
    MASK is_divided = near < K(1.5);
    T product = special_times_factors(exp(is_divided ? -logarithm : logarithm), near);
    return isnan(a) || (a < K(0) && a == floor(a)) ? K(nan) : is_divided ? K(1) / product : product;
}

// Stirling's series, for a >= 12.
T special_log_gamma_of_large(T a) {
    T r = K(1) / (a * a);
    T series = K(1) / K(1260) - r * (K(1) / K(1680) - r * (K(1) / K(1188)));
    series = (K(1) / K(12) - r * (K(1) / K(360) - r * series)) / a;
    return (a - K(0.5)) * (log(a) - K(1)) + (K(0.4189385332046727) + series);  // log(2 pi)/2 - 1/2
}

T special_gammaln(T a) {
    MASK is_small = fabs(a) < K(12);
    T small = is_small ? a : K(2);
    T of_factors = log(fabs(special_times_factors(K(1), small)));
    T result = special_log_gamma_near_two(small - rint(small));
    result += small < K(1.5) ? -of_factors : of_factors;
    if (ANY(!is_small)) {
        T size = is_small || !isfinite(a) ? K(12) : fabs(a);
        T large = special_log_gamma_of_large(size);
        T sine = fabs(sin(K(PI) * (size - rint(size))));
        T reflected = sine == K(0) ? K(inf) : log(K(PI) / (size * sine)) - large;
        result = is_small ? result : a < K(0) ? reflected : large;
    }
    return isfinite(a) ? result : a;
}

// Near one half the odds are near 1, and rounding them would lose the logarithm's digits.
T special_logit(T p) {
    T against = K(1) - p;
    return p < K(0.25) ? log(p / against) : log1p((p + p - K(1)) / against);
}
