// What the host needs of a chunk's scores. They lie in columns of `rows`, one for each width of
// each member of the batch.

// Writes a SUMMARY record for each TILE scores of each column. `first_row` is the number of the
// chunk's first trial period, and each member has `widths` columns.
KERNEL summarise(LAUNCH, __global const int* scores, uint rows, uint first_row, uint widths,
                 __global uint* out) {
    __local ulong scratch[GROUP];
    __local int highest[GROUP];
    uint tile = begin(launch_counter, first_group), tiles = CEIL_DIV(rows, TILE);
    uint column = tile / tiles, first = tile % tiles * TILE;
    ulong sum = 0;
    int high = INT_MIN;
    for (uint row = first + ITEM; row < min(rows, first + TILE); row += GROUP) {
        int score = scores[column * rows + row];
        sum += digest(first_row + row, column % widths, (uint)score);
        high = max(high, score);
    }
    scratch[ITEM] = sum;
    highest[ITEM] = high;
    for (uint step = GROUP / 2; step > 0; step /= 2) {
        SYNC();
        if (ITEM < step) {
            scratch[ITEM] += scratch[ITEM + step];
            highest[ITEM] = max(highest[ITEM], highest[ITEM + step]);
        }
    }
    if (ITEM == 0) {
        out[SUMMARY_SIZE * tile + SUMMARY_HIGHEST] = (uint)highest[0];
        store_long(out + SUMMARY_SIZE * tile + SUMMARY_DIGEST, scratch[0]);
    }
}

// Copies a tile's worth of words from each of `starts`, with zeros for those from `len` on.
KERNEL collect(LAUNCH, __global const uint* words, uint len, __global const uint* starts,
               __global uint* out) {
    uint tile = begin(launch_counter, first_group), start = starts[tile];
    for (uint i = ITEM; i < TILE; i += GROUP) {
        out[tile * TILE + i] = start + i < len ? words[start + i] : 0;
    }
}

// Combines `value` over the group, by sum or by maximum. Eight work-items each combine an eighth,
// and then every work-item combines those eight.
int4 combine(__local int4* scratch, int4 value, int by_sum) {
    scratch[ITEM] = value;
    SYNC();
    if (ITEM < 8) {
        for (uint i = ITEM + 8; i < GROUP; i += 8) {
            value = by_sum ? value + scratch[i] : max(value, scratch[i]);
        }
        scratch[GROUP + ITEM] = value;
    }
    SYNC();
    value = scratch[GROUP];
    for (uint i = 1; i < 8 && i < GROUP; i++) {
        value = by_sum ? value + scratch[GROUP + i] : max(value, scratch[GROUP + i]);
    }
    return value;
}

// A group finds the quartiles of one segment by bisecting on their values. It takes segment
// `group % count` of the column `columns[group / count]`. A vector comparison gives -1 for true,
// and the fourth component repeats the third.
KERNEL quartiles(LAUNCH, __global const int* scores, uint rows, __global const uint* columns,
                 uint len, uint count, __global int* out) {
    __local int4 scratch[GROUP + 8];
    uint group = begin(launch_counter, first_group);
    scores += columns[group / count] * rows + group % count * len;
    int last = (int)len - 1, upper = (int)(3 * (long)last / 4);
    int4 wanted = (int4)(last / 4, last / 2, upper, upper) + 1;

    int4 ends = (int4)(INT_MIN);
    for (uint i = ITEM; i < len; i += GROUP) ends = max(ends, (int4)(scores[i], ~scores[i], 0, 0));
    ends = combine(scratch, ends, 0);
    int4 low = (int4)(~ends.y), high = (int4)(ends.x), below;
    while (any(low < high)) {
        int4 middle = (low >> 1) + (high >> 1) + (low & high & 1);
        below = (int4)(0);
        for (uint i = ITEM; i < len; i += GROUP) below -= (int4)(scores[i]) <= middle;
        below = combine(scratch, below, 1);
        // If exactly the wanted count is at or below the middle, it lies between the two ranks, and
        // the search for this quartile ends.
        low = select(low, middle - (below < wanted), below <= wanted);
        high = select(high, middle, below >= wanted);
    }

    int4 under = (int4)(INT_MIN), over = (int4)(~ends.x);
    below = (int4)(0);
    for (uint i = ITEM; i < len; i += GROUP) {
        int4 score = (int4)(scores[i]), is_under = score <= low;
        under = max(under, select((int4)(INT_MIN), score, is_under));
        over = max(over, select(~score, (int4)(INT_MIN), is_under));
        below -= is_under;
    }
    under = combine(scratch, under, 0);
    over = ~combine(scratch, over, 0);
    over = select(over, under, combine(scratch, below, 1) > wanted);
    if (ITEM == 0) {
        out += 6 * group;
        out[0] = under.x, out[1] = over.x;
        out[2] = under.y, out[3] = over.y;
        out[4] = under.z, out[5] = over.z;
    }
}
