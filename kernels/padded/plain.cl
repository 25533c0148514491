// Science 2's transform straight through device memory. These kernels need no local memory, and
// suit any number of bins.

#define LANES (GROUP < PLAIN_LANES ? GROUP : PLAIN_LANES)

// One step of any radix up to 8, described by a JOIN record. LANES work-items share a row.
KERNEL join_plain(LAUNCH, TABLE, __global const uint* restrict source,
                  __global uint* restrict target) {
    uint group = begin(launch_counter, first_group);
    Piece join = find_piece(table, pieces, hints, group);
    DECLARE_INPUT(join)
    uint index = (group - join[GROUPS_FIRST]) * (GROUP / LANES) + ITEM / LANES;
    uint radix = join[JOIN_RADIX], unit = index / radix, row = unit & ((1 << levels) - 1);
    if (index >= join[JOIN_ROWS]) return;
    uint starts[8], shifts[8];
#pragma unroll
    for (uint j = 0; j < 8; j++) {
        starts[j] = j < radix ? ROW_START((unit >> levels) * radix + j, row) : 0;
        shifts[j] = (j * row + butterfly_shift(radix, index % radix, j)) % bins;
    }
    target += join[JOIN_TARGET] + index * bins;
    for (uint bin = ITEM % LANES; bin < bins; bin += LANES) {
        uint sum = 0;
#pragma unroll
        for (uint j = 0; j < 8; j++) sum += source[starts[j] + WRAP(bin + shifts[j])];
        target[bin] = sum;
    }
}

// Requantises rows where they lie, as a REQUANTISE record describes. A work-item takes PLAIN_WORDS
// words, and writes their sum.
KERNEL requantise_plain(LAUNCH, TABLE, __global uint* rows, __global uint4* sums) {
    uint group = begin(launch_counter, first_group);
    Piece piece = find_piece(table, pieces, hints, group);
    uint part = group - piece[GROUPS_FIRST], first = part * GROUP * PLAIN_WORDS;
    uint end = min(piece[REQUANTISE_LEN], first + GROUP * PLAIN_WORDS);
    uint4 total = (uint4)(0);
    rows += piece[REQUANTISE_START];
    for (uint i = first + ITEM; i < end; i += GROUP) {
        rows[i] = requantise(rows[i], piece[REQUANTISE_SHIFT], (int)piece[REQUANTISE_LIMIT], 1, &total);
    }
    sums[piece[REQUANTISE_SUMS] + part * GROUP + ITEM] = total;
}

// The highest circular sum of `width` bins of each member.
int2 highest_sums(__global const uint* row, uint bins, uint width) {
    int2 sum = (int2)(0), highest = (int2)(INT_MIN);
    for (uint bin = 0; bin < width; bin++) sum += (int2)(LOW(row[bin]), HIGH(row[bin]));
    for (uint bin = 0; bin < bins; bin++) {
        highest = max(highest, sum);
        uint entering = row[WRAP(bin + width)], leaving = row[bin];
        sum += (int2)(LOW(entering) - LOW(leaving), HIGH(entering) - HIGH(leaving));
    }
    return highest;
}

// The next two kernels take finished rows, described by a SCREEN record, with a work-item for each.
// `keys` has a word for each row of the low member, then of the high one, and then its verdict.

// Writes a row's verdict, which has a bit for each member, and a middle row's sum.
KERNEL screen_plain(LAUNCH, TABLE, __global const uint* source, __global const int4* boxcars,
                    __global const uint* limits, __global uint4* sums, __global uint* keys) {
    uint group = begin(launch_counter, first_group);
    Piece screen = find_piece(table, pieces, hints, group);
    uint index = (group - screen[GROUPS_FIRST]) * GROUP + ITEM, bins = screen[INPUT_BINS];
    uint rows = screen[SCREEN_ROWS], all = screen[SCREEN_BUNDLES] * rows, verdict = 0;
    if (index >= all) return;
    source += screen[INPUT_START] + index * bins;
    limits += screen[SCREEN_LIMITS] + LIMITS_MEANS;
    for (uint i = 0; i < screen[SCREEN_WIDTHS]; i++) {
        int4 boxcar = boxcars[screen[SCREEN_BOXCARS] + i];
        uint width = BOXCAR_WIDTH(boxcar);
        if (!is_tried(width, index % rows, rows)) continue;
        int2 highest = highest_sums(source, bins, width);
        if (highest.x >= threshold(BOXCAR_LEVEL(boxcar), width, (int)limits[0])) verdict |= 1;
        if (highest.y >= threshold(BOXCAR_LEVEL(boxcar), width, (int)limits[1])) verdict |= 2;
    }
    keys[screen[SCREEN_KEYS] + 2 * all + index] = verdict;
    if (index % rows != rows / 2) return;
    uint4 total = (uint4)(0);
    for (uint bin = 0; bin < bins; bin++) total += tally(source[bin]);
    sums[screen[SCREEN_SUMS] + index / rows] = weigh_tally(total, index / rows);
}

// Writes a row's best key for each member whose bundle has passed, and otherwise 0.
KERNEL score_passed(LAUNCH, TABLE, __global const uint* source, __global const int4* boxcars,
                    __global uint* keys) {
    uint group = begin(launch_counter, first_group);
    Piece screen = find_piece(table, pieces, hints, group);
    uint index = (group - screen[GROUPS_FIRST]) * GROUP + ITEM, bins = screen[INPUT_BINS];
    uint rows = screen[SCREEN_ROWS], all = screen[SCREEN_BUNDLES] * rows, verdict = 0;
    if (index >= all) return;
    source += screen[INPUT_START] + index * bins;
    keys += screen[SCREEN_KEYS];
    uint row = index % rows, low = 0, high = 0;
    for (uint i = 0; i < rows; i++) verdict |= keys[2 * all + index - row + i];
    if (verdict != 0 && index < screen[SCREEN_SCORED]) {
        int2 total = (int2)(0);
        for (uint bin = 0; bin < bins; bin++) total += (int2)(LOW(source[bin]), HIGH(source[bin]));
        for (uint i = 0; i < screen[SCREEN_WIDTHS]; i++) {
            int4 boxcar = boxcars[screen[SCREEN_BOXCARS] + i];
            int2 highest = highest_sums(source, bins, BOXCAR_WIDTH(boxcar));
            low = max(low, key_of(highest.x, total.x, boxcar, row, i));
            high = max(high, key_of(highest.y, total.y, boxcar, row, i));
        }
    }
    keys[index] = verdict & 1 ? low : 0;
    keys[all + index] = verdict & 2 ? high : 0;
}
