// What the kernels of science 2's transform share. `plan::science2` defines their arithmetic.
//
// A word holds one bin of a *pair* of trials, as low + 65536 high. Neither half leaves 16 bits, so
// one 32-bit addition serves both. Row `row` of block `block` lies where ROW_START says, and every
// buffer starts with zeros, which stand in for the blocks that are only padding.
//
// The host defines SHIFTS: at 8 r + q, the shifts of the inputs in row q of a butterfly of r rows,
// in 4 bits each.

__constant uint butterfly_shifts[] = {SHIFTS};

#define LOW(word) ((int)(short)(word))
#define HIGH(word) ((int)((word) + 0x8000u) >> 16)
#define MEMBER(word, member) ((member) ? HIGH(word) : LOW(word))

// A number below twice `bins` modulo `bins`, and one whose product with `bins` fits in a word.
#define WRAP(x) min((uint)(x), (uint)(x) - bins)
#define MODULO(x) ((x) - mul_hi((uint)(x), reciprocal) * bins)

// Declares the fields of the INPUT record of `piece`, which the macros around it use.
#define DECLARE_INPUT(piece) \
    uint input = piece[INPUT_START], input_pitch = piece[INPUT_PITCH], bins = piece[INPUT_BINS]; \
    uint reciprocal = piece[INPUT_RECIPROCAL], levels = piece[INPUT_LEVELS]; \
    uint filled = piece[INPUT_FILLED];
#define ROW_START(block, row) \
    ((block) < filled ? input + (((block) << levels) + (row)) * input_pitch : 0)

uint butterfly_shift(uint rows, uint row, uint input) {
    return butterfly_shifts[8 * rows + row] >> 4 * input & 15;
}

// The rotation of block `block` in row `row` of the outcome of `steps` steps of radix 2.
uint doubling_shift(uint steps, uint row, uint block) {
    uint shift = 0;
    for (uint step = 0; step < steps; step++) {
        if (block >> step & 1) shift += ((row >> (steps - 1 - step)) + 1) >> 1;
    }
    return shift;
}

// What `plan::Requantiser::apply` gives for both halves of `word`. It adds the two halves to
// `sums.xy` as they were and to `sums.zw` as they become, if `counts` is 1.
uint requantise(uint word, uint shift, int limit, uint counts, uint4* sums) {
    int2 before = (int2)(LOW(word), HIGH(word));
    int2 rounded = (before + ((1 << (shift - 1)) - 1) + (before >> (int)shift & 1)) >> (int)shift;
    int2 after = min(max(rounded, (int2)(-limit)), (int2)(limit));
    *sums += as_uint4((int4)(before, after)) * counts;
    return (uint)after.x + ((uint)after.y << 16);
}

// What a bin of the middle row of a bundle adds to that bundle's squares and totals.
uint4 tally(uint word) {
    int low = LOW(word), high = HIGH(word);
    return as_uint4((int4)(low * low, high * high, low, high));
}

// The squares count by the bundle's number, which makes the digest.
uint4 weigh_tally(uint4 sums, uint bundle) {
    return sums * (uint4)(2 * bundle + 1, 2 * bundle + 1, 1, 1);
}

// The four words of a boxcar in the table of boxcars.
#define BOXCAR_WIDTH(boxcar) ((uint)(boxcar).w)
#define BOXCAR_LEVEL(boxcar) ((boxcar).z)

// The two rules of `plan::Screen`.
int is_tried(uint width, uint row, uint rows) {
    return width == 1 || ((width & (width - 1)) == 0 && row == rows / 2);
}

int threshold(int level, uint width, int mean) {
    return level + (int)((long)width * mean >> MEAN_BITS);
}

// The key of a boxcar's `sum`, as `screened::Key` defines it.
uint key_of(int sum, int total, int4 boxcar, uint row, uint index) {
    long weighed = (long)sum * boxcar.x - (long)total * boxcar.y + (1 << (FACTOR_SHIFT - 1));
    uint score = (uint)min(max(weighed >> FACTOR_SHIFT, (long)0), (long)KEY_LIMIT);
    return score == 0 ? 0 : score << 8 | (7 - row) << 5 | (31 - index);
}

// The sum of `value` over the group, for work-item 0. `scratch` holds GROUP + PARTS.
#define PARTS (GROUP < 16 ? GROUP : 16)

uint4 group_sum(__local uint4* scratch, uint4 value) {
    scratch[ITEM] = value;
    SYNC();
    if (ITEM < PARTS) {
        for (uint i = PARTS; i < GROUP; i += PARTS) value += scratch[ITEM + i];
        scratch[GROUP + ITEM] = value;
    }
    SYNC();
    if (ITEM == 0) {
        for (uint i = 1; i < PARTS; i++) value += scratch[GROUP + i];
    }
    return value;
}
