// Adds up the weights that fall in each bin, with the same bits in whatever order they come.
//
// A bin is four words that start at zero. Three are a 96-bit integer sum. For floats a launch with
// PEAKS first puts in the fourth the greatest exponent among the bin's weights; each weight is
// then rounded to a whole number of units, 2^-62 of that power of two. If any weight is not finite,
// the first word instead has a flag for each kind of them. sums_finish.cl reads the result.

#define UNIT_BITS 62
// A peak is an exponent plus BIAS. It stays 0 in a bin that has only -0.0, or nothing.
#define BIAS 2048
enum { ONLY_ZEROS = 1, NOT_FINITE = 2 * BIAS };
enum { HAS_PLUS_INFINITY = 1, HAS_MINUS_INFINITY = 2, HAS_NAN = 3 };  // NaN counts as both.
