// The search for single pulses: dedispersion in two stages, and boxcars.
// crates/core/src/plan/pulses explains levels, cells, segments, runs, spreads, factors and keys.
//
// A *member* is one block of one series. PULSE_WIDTHS lists the widths of level 0, and the other
// levels have those from index PULSE_UPPER_FIRST on.

#define ITEM_NUMBER (begin(launch_counter, first_group) * GROUP + ITEM)
#define WIDEST 17
// Boxcars whose starts share one load of the running sum.
#define STRIDE 8

__constant uint widths[PULSE_WIDTH_COUNT] = {PULSE_WIDTHS};

// The first stage, for the `channels` channels from `first` on, which lie in rows of `row` words and
// make whole sub-bands of `subband`. For each of `groups` groups of DMs, `starts` has the first byte
// of each of `total` channels. `sums` gets `pitch` values of each sub-band of each group.
//
// A work-item makes four values. Neighbouring work-groups take different groups of DMs, which read
// nearly the same bytes.
KERNEL add_channels(LAUNCH, __global const uint* restrict rows, uint row, uint first, uint channels,
                    uint total, uint subband, __global const uint* restrict starts, uint groups,
                    __global uint* restrict sums, uint pitch) {
    uint number = begin(launch_counter, first_group), tiles = CEIL_DIV(pitch / 4, GROUP);
    uint group = number % groups, word = number / groups % tiles * GROUP + ITEM;
    uint from = number / groups / tiles * subband, to = min(from + subband, channels);
    if (word >= pitch / 4) return;
    starts += group * total + first;
    // The odd bytes add up in 16 bits each. Taking them from the sum of whole words leaves the even.
    uint whole = 0, odd = 0;
#pragma unroll 4
    for (uint channel = from; channel < to; channel++) {
        uint start = starts[channel], at = channel * row + start / 4 + word;
        uint four = (uint)(upsample(rows[at + 1], rows[at]) >> start % 4 * 8);
        whole += four;
        odd += four >> 8 & 0x00FF00FF;
    }
    uint even = whole - (odd << 8), band = group * CEIL_DIV(total, subband) + (first + from) / subband;
    ((__global uint4*)sums)[band * (pitch / 4) + word] =
        (uint4)(even & 0xFFFF, odd & 0xFFFF, even >> 16, odd >> 16);
}

// The second stage, which makes `span` samples of each of `members` series. For each sub-band and
// then each member, `offsets` has the first value in `sums`; its members are padded to a multiple of
// ITEM_DMS, which a work-item takes together.
KERNEL add_subbands(LAUNCH, __global const uint* restrict sums, __global const uint* restrict offsets,
                    uint subbands, uint members, uint span, uint shift, __global int* restrict values) {
    uint number = begin(launch_counter, first_group), sets = CEIL_DIV(members, ITEM_DMS);
    uint member = number % sets * ITEM_DMS, sample = number / sets * GROUP + ITEM;
    if (sample >= span) return;
    uint totals[ITEM_DMS];
#pragma unroll
    for (uint i = 0; i < ITEM_DMS; i++) totals[i] = 0;
    sums += sample, offsets += member;
#pragma unroll 2
    for (uint band = 0; band < subbands; band++, offsets += sets * ITEM_DMS) {
#pragma unroll
        for (uint i = 0; i < ITEM_DMS; i++) totals[i] += sums[offsets[i]];
    }
#pragma unroll
    for (uint i = 0; i < ITEM_DMS; i++) {
        if (member + i < members) values[(member + i) * span + sample] = (int)(totals[i] << shift >> 4);
    }
}

// Sums each of `count` cells of `values`, and averages their pairs into `halves`.
KERNEL halve_cells(LAUNCH, __global const int* restrict values, uint count, __global int* restrict totals,
                   __global int* restrict halves) {
    uint cell = ITEM_NUMBER;
    if (cell >= count) return;
    int total = 0;
#pragma unroll
    for (uint i = 0; i < PULSE_CELL / 8; i++) {
        int8 eight = ((__global const int8*)values)[cell * (PULSE_CELL / 8) + i];
        int4 pairs = eight.even + eight.odd;
        ((__global int4*)halves)[cell * (PULSE_CELL / 8) + i] = pairs >> 1;
        total += pairs.x + pairs.y + pairs.z + pairs.w;
    }
    totals[cell] = total;
}

// The median of the sums of a cell and of its PULSE_REACH neighbours on either side, from `totals` on.
int baseline_of(__global const int* totals) {
    int near[2 * PULSE_REACH + 1];
#pragma unroll
    for (uint i = 0; i <= 2 * PULSE_REACH; i++) near[i] = totals[i];
    // Each pass takes the highest of the rest to their end.
#pragma unroll
    for (uint pass = 0; pass <= PULSE_REACH; pass++) {
#pragma unroll
        for (uint i = 0; i < 2 * PULSE_REACH; i++) {
            int low = min(near[i], near[i + 1]);
            near[i + 1] = max(near[i], near[i + 1]);
            near[i] = low;
        }
    }
    return near[PULSE_REACH];
}

// Runs the boxcars of one level over `cells` cells of each member, which has `margin` more on either
// side. For each member, width and cell, `best` gets the highest boxcar times PULSE_CELL plus its start,
// and `spreads` the sum of the boxcars without their signs. The widths begin with index `first`.
KERNEL run_boxcars(LAUNCH, __global const int* restrict values, __global const int* restrict totals,
                   uint members, uint cells, uint margin, uint first, __global int* restrict best,
                   __global uint* restrict spreads) {
    uint item = ITEM_NUMBER, member = item / cells, cell = item % cells;
    if (member >= members) return;
    uint place = member * (cells + 2 * margin) + margin + cell;
    int baseline = baseline_of(totals + place - PULSE_REACH);
    __global const int8* eights = (__global const int8*)values + place * (PULSE_CELL / 8);

    // The running sum, from the first start of the stride to the end of its last boxcar.
    int sums[STRIDE + WIDEST], highest[PULSE_WIDTH_COUNT];
    uint spread[PULSE_WIDTH_COUNT];
#pragma unroll
    for (uint i = 0; i < STRIDE + WIDEST; i++) sums[i] = 0;
#pragma unroll
    for (uint w = 0; w < PULSE_WIDTH_COUNT; w++) highest[w] = INT_MIN, spread[w] = 0;
#pragma unroll 1
    for (int start = 1 - WIDEST; start < PULSE_CELL; start += STRIDE) {
        int8 next = *eights++;
#pragma unroll
        for (uint i = 0; i < WIDEST; i++) sums[i] = sums[i + STRIDE];
#define TAKE(i, value) sums[WIDEST + i] = sums[WIDEST + i - 1] + value
        TAKE(0, next.s0), TAKE(1, next.s1), TAKE(2, next.s2), TAKE(3, next.s3);
        TAKE(4, next.s4), TAKE(5, next.s5), TAKE(6, next.s6), TAKE(7, next.s7);
        if (start < 0) continue;
#pragma unroll
        for (uint w = 0; w < PULSE_WIDTH_COUNT; w++) {
            if (w >= PULSE_UPPER_FIRST || first == 0) {
                int offset = baseline * (int)widths[w] >> 6;
#pragma unroll
                for (uint i = 0; i < STRIDE; i++) {
                    int boxcar = sums[i + widths[w]] - sums[i] - offset;
                    highest[w] = max(highest[w], boxcar * PULSE_CELL + start + (int)i);
                    spread[w] += abs(boxcar);
                }
            }
        }
    }
#pragma unroll
    for (uint w = 0; w < PULSE_WIDTH_COUNT; w++) {
        if (w >= first) {
            uint at = (member * (PULSE_WIDTH_COUNT - first) + w - first) * cells + cell;
            best[at] = highest[w], spreads[at] = spread[w];
        }
    }
}

// Gives each of the `runs` runs of `rows` rows of `cells` spreads its factor. A work-item takes one of
// a row's `segments` segments.
KERNEL measure_noise(LAUNCH, __global const uint* restrict spreads, uint rows, uint cells,
                     uint segments, uint runs, __global uint* restrict factors) {
    uint item = ITEM_NUMBER, row = item / segments, segment = item % segments;
    if (row >= rows) return;
    uint first = segment * PULSE_SEGMENT, end = segment + 1 < segments ? first + PULSE_SEGMENT : cells;
    uint kept = 0;
    ulong typical = INT_MAX;
    spreads += row * cells;
    for (uint trim = 0; trim <= PULSE_TRIMS; trim++) {
        uint limit = (uint)min(typical * 9 / 4, (ulong)INT_MAX), count = 0;
        ulong sum = 0;
#pragma unroll 8
        for (uint cell = first; cell < end; cell++) {
            uint spread = spreads[cell];
            sum += spread <= limit ? spread : 0, count += spread <= limit;
        }
        if (count == kept) break;
        typical = sum / count, kept = count;
    }
    for (uint run = first / PULSE_RUN; run < max(end / PULSE_RUN, 1u); run++) {
        uint count = run + 1 < runs ? PULSE_RUN : cells - run * PULSE_RUN;
        ulong sum = 0;
#pragma unroll 8
        for (uint cell = 0; cell < count; cell++) sum += spreads[run * PULSE_RUN + cell];
        ulong own = min(typical, sum * PULSE_RUN_FIFTHS / (5 * count));
        factors[row * runs + run] = (uint)(PULSE_NORMAL / max(own, (ulong)PULSE_LEAST_SPREAD));
    }
}

// Gives each cell of `level` its key. Those of a member lie `pitch` apart, from `target` on. `white`
// has the factors of level 0 in `white_runs` runs, and `ratios` each level's white ratios.
KERNEL choose_keys(LAUNCH, __global const int* restrict best, __global const uint* factors,
                   uint members, uint cells, uint runs, uint level, uint first,
                   __global const uint* white, uint white_runs, __global const uint* restrict ratios,
                   __global int* restrict keys, uint target, uint pitch) {
    uint item = ITEM_NUMBER, member = item / cells, cell = item % cells;
    if (member >= members) return;
    uint run = min(cell / PULSE_RUN, runs - 1);
    uint white_run = min((cell << level) / PULSE_RUN, white_runs - 1);
    ulong finest = white[member * PULSE_WIDTH_COUNT * white_runs + white_run];
    int key = 0;
    for (uint w = first; w < PULSE_WIDTH_COUNT; w++) {
        uint row = member * (PULSE_WIDTH_COUNT - first) + w - first;
        ulong most = finest * ratios[level * PULSE_WIDTH_COUNT + w] >> 16;
        ulong factor = min((ulong)factors[row * runs + run], most);
        int own = best[row * cells + cell];
        int snr = (int)min((ulong)max(own >> 6, 0) * factor >> 24, (ulong)PULSE_SNR_LIMIT);
        key = max(key, snr << 10 | (int)w << 6 | (own & (PULSE_CELL - 1)));
    }
    keys[member * pitch + target + cell] = key;
}
