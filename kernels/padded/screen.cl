// The last steps and the screen: `load_tile`, and then the last butterfly in registers.
//
// A group takes BUNDLES bundles, and TEAM work-items share each, with a run of RUN bins apiece. The
// screen here is *quick*: it tests both members with one addition, whose 16-bit halves can wrap, and
// so lets a few more bundles through than it should. `score_bundle` applies the exact rule to those.
//
// The host also defines:
//   RUN, TEAM        RUN is odd, so that a team's loads fall in different banks
//   WIDEST           the widest boxcar of the screen, a power of two
//   TOP_BUTTERFLIES  a `case` for each number of rows, with its butterfly's code for RUN columns

#define BUNDLES (LARGER(UNITS, 1) * LOWER)
// The words in a middle row with its halo.
#define MIDDLE ((TEAM + 1) * RUN + LARGER(WIDEST, 16))
#define SCRATCH_START CEIL_DIV(2 * BUNDLES * MIDDLE, 4)
// The tile is used three times over: for the loaded rows, for the sweeps, and by `score_bundle`.
#define EXACT_WORDS (BUNDLE_ROWS * (PITCH + LOWER * TERMS) + GROUP)
#define TILE_QUADS \
    LARGER(CEIL_DIV(LARGER(BUNDLES * STRIDE, EXACT_WORDS), 4), SCRATCH_START + GROUP + PARTS)
#define SIGNS 0x80008000u
// The work-items that share a row in `score_bundle`, and the bit of a key that says "passed".
#define ROW_TEAM (GROUP / BUNDLE_ROWS)
#define PASSED 0x80000000u

// The best key of one member in one bundle, or 0 if it does not pass, for work-item 0. The group
// adds the bundle's rows up again from device memory. `words` holds GROUP + BUNDLE_ROWS LOWER TERMS.
// It is inlined, because AMD's compiler takes scratch memory for a call.
__attribute__((always_inline))
uint score_bundle(__local int* tile, __local uint* words, __global const uint* source, Piece screen,
                  __global const int4* boxcars, int mean, uint bundle, uint member) {
    DECLARE_INPUT(screen)
    uint rows = screen[SCREEN_ROWS], steps = 31 - clz((uint)(LOWER * TERMS));
    __local uint* shifts = words + GROUP;
    for (uint i = ITEM; i < BUNDLE_ROWS * LOWER * TERMS; i += GROUP) {
        shifts[i] = (doubling_shift(steps, bundle, i) + (i >> steps) * bundle) % bins;
    }
    SYNC();
    // The blocks that the last step joins come first, with a halo. That step then works in place.
#pragma unroll 1
    for (uint bin = ITEM; bin < bins + BUNDLE_ROWS - 1; bin += GROUP) {
        uint sums[BUNDLE_ROWS];
#pragma unroll
        for (uint j = 0; j < BUNDLE_ROWS; j++) sums[j] = 0;
#pragma unroll 2
        for (uint term = 0; term < LOWER * TERMS; term++) {
#pragma unroll
            for (uint j = 0; j < BUNDLE_ROWS; j++) {
                uint i = j << steps | term;
                sums[j] += source[ROW_START(i, bundle >> steps) + WRAP(WRAP(bin) + shifts[i])];
            }
        }
#pragma unroll
        for (uint j = 0; j < BUNDLE_ROWS; j++) tile[j * PITCH + bin] = j < rows ? MEMBER(sums[j], member) : 0;
    }
#pragma unroll 1
    for (uint start = 0; start < bins; start += GROUP) {
        uint bin = min(start + ITEM, bins - 1);
        int sums[BUNDLE_ROWS];
        SYNC();
#pragma unroll
        for (uint q = 0; q < BUNDLE_ROWS; q++) {
            sums[q] = 0;
#pragma unroll
            for (uint j = 0; j < BUNDLE_ROWS; j++) sums[q] += tile[j * PITCH + bin + butterfly_shift(rows, q, j)];
        }
        SYNC();
#pragma unroll
        for (uint q = 0; q < BUNDLE_ROWS; q++) {
            if (start + ITEM < bins) tile[q * PITCH + bin] = sums[q];
        }
    }
    SYNC();

    // Each work-item slides every boxcar over its own stretch of one row.
    uint q = min(ITEM / ROW_TEAM, rows - 1), len = CEIL_DIV(bins, ROW_TEAM) | 1;
    uint first = min(ITEM % ROW_TEAM * len, bins), end = min(first + len, bins);
    __local const int* row = tile + q * PITCH;
    int total = 0;
    for (uint bin = first; bin < end; bin++) total += row[bin];
    words[ITEM] = (uint)total;
    SYNC();
    total = 0;
    for (uint i = 0; i < ROW_TEAM; i++) total += (int)words[q * ROW_TEAM + i];
    uint best = 0, passed = 0, held = 0;
    int at_first = 0;
#pragma unroll 1
    for (uint index = 0; index < screen[SCREEN_WIDTHS] && first < end; index++) {
        int4 boxcar = boxcars[screen[SCREEN_BOXCARS] + index];
        uint width = BOXCAR_WIDTH(boxcar);
        for (; held < width; held++) at_first += row[WRAP(first + held)];
        int sum = at_first, highest = INT_MIN;
#pragma unroll 4
        for (uint bin = first; bin < end; bin++) {
            highest = max(highest, sum);
            sum += row[WRAP(bin + width)] - row[bin];
        }
        int reaches = highest >= threshold(BOXCAR_LEVEL(boxcar), width, mean);
        if (reaches && is_tried(width, q, rows)) passed = PASSED;
        best = max(best, key_of(highest, total, boxcar, q, index));
    }
    SYNC();
    words[ITEM] = passed | (bundle * rows + q < screen[SCREEN_SCORED] ? best : 0);
    SYNC();
    passed = best = 0;
    if (ITEM == 0) {
        for (uint i = 0; i < GROUP; i++) passed |= words[i], best = max(best, words[i] & ~PASSED);
    }
    return passed & PASSED ? best : 0;
}

// Each piece is one transform, described by a SCREEN record. A group writes one sum, and a key for
// each of its bundles and members: `keys` has all those of the low member first.
KERNEL screen_pairs(LAUNCH, TABLE, __global const uint* restrict source,
                    __global const int4* boxcars, __global const uint* restrict limits,
                    __global uint4* sums, __global uint* keys) {
    __local uint4 quads[TILE_QUADS], verdicts[PARTS / 4];
    __local uint signs[GROUP];
    __local uint* tile = (__local uint*)quads;
    uint group = begin(launch_counter, first_group);
    Piece screen = find_piece(table, pieces, hints, group);
    uint part = group - screen[GROUPS_FIRST], rows = screen[SCREEN_ROWS], bins = screen[INPUT_BINS];
    uint all = screen[SCREEN_BUNDLES], bundles = min((uint)BUNDLES, all - part * BUNDLES);
#if UNITS == 0
    load_tile(tile, source, screen, rows, 0, part, 0, CEIL_DIV(bins, RUN) * RUN);
#else
    load_tile(tile, source, screen, rows, part * UNITS, bundles / LOWER);
#endif
    SYNC();

    // Adding an offset sets the sign bit of each half that reaches its threshold.
    limits += screen[SCREEN_LIMITS];
    __global const uint* offsets = limits + LIMITS_OFFSETS;
    uint own = ITEM / TEAM, first = ITEM % TEAM * RUN, found = 0, middle[RUN];
    int is_busy = own < bundles && first < bins;
    uint4 total = (uint4)(0);
    if (is_busy) {
        __local const uint* in = tile + own * STRIDE + first;
        uint offset = offsets[0];
#define IN(j, column) in[j * PITCH + column]
#define OUT(q, column, value) found |= value + offset;
#define KEEP(column, value) middle[column] = value;
        switch (rows) { TOP_BUTTERFLIES }
        found |= limits[LIMITS_FORCED];
#pragma unroll
        for (uint i = 0; i < RUN; i++) total += tally(first + i < bins ? middle[i] : 0);
    }
    SYNC();
    __local uint4* scratch = quads + SCRATCH_START;
    scratch[ITEM] = weigh_tally(total, part * BUNDLES + own);

#if WIDEST > 1
    // The middle row goes back to local memory. One sweep tries up to 16 bins, and the next adds up
    // boxcars of 16.
#define NARROW (WIDEST < 16 ? WIDEST : 16)
    __local uint *ones = tile + 2 * own * MIDDLE + first, *sixteens = ones + MIDDLE;
    if (is_busy) {
#pragma unroll
        for (uint i = 0; i < RUN; i++) {
            if (first + i < bins) ones[i] = middle[i];
            if (first + i < min(bins, (uint)(RUN + NARROW - 2))) ones[i + bins] = middle[i];
        }
    }
    SYNC();
    if (is_busy) {
        uint running[RUN + NARROW];
        running[0] = 0;
#pragma unroll
        for (uint i = 0; i < RUN + NARROW - 1; i++) running[i + 1] = running[i] + ones[i];
#define TRY(power) \
    _Pragma("unroll") for (uint i = 0; i < RUN; i++) { \
        found |= running[i + (1 << power)] - running[i] + offsets[power]; \
    }
        TRY(1)
#if WIDEST >= 4
        TRY(2)
#endif
#if WIDEST >= 8
        TRY(3)
#endif
#if WIDEST >= 16
        TRY(4)
#endif
#if WIDEST > 16
#pragma unroll
        for (uint i = 0; i < RUN; i++) {
            uint sum = running[i + 16] - running[i];
            if (first + i < bins) sixteens[i] = sum;
            if (first + i < WIDEST - 17 + RUN) sixteens[i + bins] = sum;
        }
    }
    SYNC();
    if (is_busy) {
#pragma unroll
        for (uint i = 0; i < RUN; i++) {
            uint sum = sixteens[i];
#pragma unroll
            for (uint count = 2; count <= WIDEST / 16; count++) {
                sum += sixteens[i + 16 * (count - 1)];
                if ((count & (count - 1)) == 0) found |= sum + offsets[35 - clz(count)];
            }
        }
#endif
    }
#endif

    signs[ITEM] = found;
    SYNC();
    if (ITEM < PARTS) {
        total = scratch[ITEM];
#pragma unroll
        for (uint i = PARTS; i < GROUP; i += PARTS) total += scratch[ITEM + i], found |= signs[ITEM + i];
        scratch[GROUP + ITEM] = total;
        ((__local uint*)verdicts)[ITEM] = found;
    }
    SYNC();
    if (ITEM == 0) {
#pragma unroll
        for (uint i = 1; i < PARTS; i++) total += scratch[GROUP + i];
        sums[screen[SCREEN_SUMS] + part] = total;
    }
    uint4 verdict = verdicts[0];
#pragma unroll
    for (uint i = 1; i < PARTS / 4; i++) verdict |= verdicts[i];
    uint turns = (verdict.x | verdict.y | verdict.z | verdict.w) & SIGNS ? 2 * bundles : 0;

    keys += screen[SCREEN_KEYS] + part * BUNDLES;
    if (turns == 0 && ITEM < bundles) keys[ITEM] = keys[all + ITEM] = 0;
#pragma unroll 1
    for (uint turn = 0; turn < turns; turn++) {
        uint bundle = turn / 2, member = turn % 2, key = 0;
        found = 0;
        for (uint i = 0; i < TEAM; i++) found |= signs[bundle * TEAM + i];
        SYNC();
        if (found >> (15 + 16 * member) & 1) {
            key = score_bundle((__local int*)tile, tile + BUNDLE_ROWS * PITCH, source, screen, boxcars,
                               (int)limits[LIMITS_MEANS + member], part * BUNDLES + bundle, member);
        }
        if (ITEM == 0) keys[member * all + bundle] = key;
    }
}
