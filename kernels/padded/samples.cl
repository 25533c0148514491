// From the running sums to a pair's 16-bit samples, and to the thresholds of its screen.

#define QUANTISED (ITEM_EDGES * GROUP - 1)

// Each piece is a stretch of one downsampled series, described by a QUANTISE record. A group makes
// QUANTISED samples, and writes the totals of their two halves to the last two words of a sum.
KERNEL quantise(LAUNCH, TABLE, __global const uint* sum, uint len, __global uint* samples,
                __global uint4* sums) {
    __local uint2 edges[QUANTISED + 1];
    __local uint4 scratch[GROUP + PARTS];
    uint group = begin(launch_counter, first_group);
    Piece piece = find_piece(table, pieces, hints, group);
    uint part = piece[QUANTISE_PART] + group - piece[GROUPS_FIRST], first = part * QUANTISED;
    uint count = min((uint)QUANTISED, piece[QUANTISE_LEN] - first);
    ulong step = load_long(piece + QUANTISE_STEP);
    __global const uint *low = sum + piece[QUANTISE_LOW], *high = sum + piece[QUANTISE_HIGH];
#pragma unroll
    for (uint i = 0; i < ITEM_EDGES; i++) {
        ulong position = (first + min(i * GROUP + ITEM, count)) * step;
        edges[i * GROUP + ITEM] = (uint2)(sum_at(low, len, position), sum_at(high, len, position));
    }
    SYNC();
    int gain = (int)piece[QUANTISE_GAIN], limit = (int)piece[QUANTISE_LIMIT];
    int2 total = (int2)(0);
    samples += piece[QUANTISE_TARGET] + first;
    for (uint i = ITEM; i < count; i += GROUP) {
        int2 wide = as_int2(edges[i + 1] - edges[i]);
        long rounding = 1 << (QUANTISER_SHIFT - 1);
        int2 rounded = (int2)((int)(((long)wide.x * gain + rounding) >> QUANTISER_SHIFT),
                              (int)(((long)wide.y * gain + rounding) >> QUANTISER_SHIFT));
        int2 narrow = min(max(rounded, (int2)(-limit)), (int2)(limit));
        samples[i] = (uint)narrow.x + ((uint)narrow.y << 16);
        total += narrow;
    }
    uint4 all = group_sum(scratch, (uint4)(0, 0, (uint)total.x, (uint)total.y));
    if (ITEM == 0) sums[piece[QUANTISE_SUMS] + part] = all;
}

// The threshold of the quick screen. The cap keeps a sum that overflows from hiding a bundle: one
// of its halves has then already passed.
int quick_threshold(int level, uint width, int mean) {
    return min(threshold(min(level, 1 << 14), width, mean), 1 << 14);
}

// What `plan::Screen::mean` gives for the transform of a TOTAL record.
int mean_of(long total, Piece piece) {
    long mean = total * (1 << MEAN_BITS) / (long)piece[TOTAL_BINS] >> piece[TOTAL_SHIFT];
    return (int)min(max(mean, (long)-(1 << 23)), (long)(1 << 23));
}

// Each piece is one transform, described by a TOTAL record, and has one group. That adds up the
// transform's samples, writes their totals as a sum, and writes its LIMITS record.
KERNEL set_limits(LAUNCH, TABLE, __global const uint* samples, __global const int4* boxcars,
                  __global uint4* sums, __global uint* limits) {
    __local ulong scratch[GROUP];
    Piece piece = find_piece(table, pieces, hints, begin(launch_counter, first_group));
    uint len = piece[TOTAL_LEN], parts = len / QUANTISED;
    long low = 0, high = 0;
    for (uint part = ITEM; part < parts; part += GROUP) {
        int4 totals = as_int4(sums[piece[TOTAL_PARTS] + part]);
        low += totals.z, high += totals.w;
    }
    for (uint i = parts * QUANTISED + ITEM; i < len; i += GROUP) {
        uint word = samples[piece[TOTAL_SAMPLES] + i];
        low += LOW(word), high += HIGH(word);
    }
    low = (long)team_sum(scratch, GROUP, (ulong)low);
    high = (long)team_sum(scratch, GROUP, (ulong)high);
    if (ITEM != 0) return;
    __global uint* out = limits + piece[TOTAL_LIMITS];
    int2 means = (int2)(mean_of(low, piece), mean_of(high, piece));
    out[LIMITS_MEANS] = (uint)means.x, out[LIMITS_MEANS + 1] = (uint)means.y;
    sums[piece[TOTAL_SUMS]] = (uint4)(0, 0, (uint)low, (uint)high);
    boxcars += piece[TOTAL_BOXCARS];
    for (uint power = 0; power < QUICK_WIDTHS; power++) {
        uint index = max(2 * power, 1u) - 1, width = 1 << power;
        int level = index < piece[TOTAL_WIDTHS] ? BOXCAR_LEVEL(boxcars[index]) : 1 << 14;
        // The low half can borrow from the high one, but never more than `width`.
        int for_low = quick_threshold(level, width, means.x);
        int for_high = quick_threshold(level, width, means.y) - (int)width;
        out[LIMITS_OFFSETS + power] = (uint)(0x8000 - for_low) + ((uint)(0x8000 - for_high) << 16);
        // Far below zero, even a single bin could overflow on its way to the threshold.
        if (power == 0) out[LIMITS_FORCED] = min(for_low, for_high) < -1700 ? 0x80008000u : 0;
    }
}

// Folds rows of one member in 32 bits, straight from its running sum, which starts at `start`. A
// work-item makes one bin of one of `count` rows from `first` on, over `slab` of the input rows.
KERNEL wide_profiles(LAUNCH, __global const uint* sum, uint start, uint len, long step, uint bins,
                     uint filled, uint steps, uint bundle_rows, uint first, uint count, uint slab,
                     __global uint* out) {
    uint item = begin(launch_counter, first_group) * GROUP + ITEM;
    uint bin = item % bins, row = first + item / bins % count, from = item / bins / count * slab;
    if (from >= filled) return;
    uint bundle = row / bundle_rows, total = 0;
    for (uint input = from; input < min(filled, from + slab); input++) {
        uint block = input >> steps, shift = doubling_shift(steps, bundle, input) + block * bundle;
        shift += butterfly_shift(bundle_rows, row % bundle_rows, block);
        ulong position = (input * bins + (bin + shift) % bins) * (ulong)step;
        total += sum_at(sum + start, len, position + (ulong)step) - sum_at(sum + start, len, position);
    }
    out[item] = total;
}
