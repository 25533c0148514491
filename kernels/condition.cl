// From quantised samples to their running sum. `plan::conditioning` states the roundings.
//
// Each kernel takes a batch of series, which lie one after the other in every buffer.

// A group takes a stretch of this many samples, ITEM_SAMPLES for each work-item.
#define STRETCH (GROUP * ITEM_SAMPLES)

// The mean of each of the `blocks` blocks of `block` samples, in series of `len` samples that lie
// in `samples` from `start` on. `team` work-items share a block.
KERNEL block_means(LAUNCH, __global const int* samples, uint start, uint len, __global int* means,
                   uint block, uint blocks, uint team) {
    __local ulong scratch[GROUP];
    uint group = begin(launch_counter, first_group), each = CEIL_DIV(blocks, GROUP / team);
    uint member = group / each, index = group % each * (GROUP / team) + ITEM / team;
    samples += start + member * len;
    long sum = 0;
    if (index < blocks) {
        for (uint i = ITEM % team; i < block; i += team) sum += samples[index * block + i];
    }
    sum = (long)team_sum(scratch, team, (ulong)sum);
    if (index < blocks && ITEM % team == 0) means[member * blocks + index] = (int)(sum / (long)block);
}

// The median of the `window` means around each block. A work-item finds one by bisecting on its
// value, which needs no memory.
KERNEL running_median(LAUNCH, __global const int* means, __global int* medians, uint blocks,
                      uint window) {
    uint group = begin(launch_counter, first_group), each = CEIL_DIV(blocks, GROUP);
    int centre = (int)(group % each * GROUP + ITEM), reach = (int)window / 2, last = (int)blocks - 1;
    if (centre > last) return;
    means += group / each * blocks;
    int low = -(1 << 23), high = 1 << 23;
    while (low < high) {
        int middle = low + (high - low) / 2, count = 0;
        for (int i = centre - reach; i <= centre + reach; i++) {
            count += means[min(max(i, 0), last)] <= middle ? 1 : 0;
        }
        if (count > reach) high = middle; else low = middle + 1;
    }
    medians[group / each * blocks + centre] = low;
}

// Subtracts the medians, interpolated between the centres of their blocks, and writes the outcome
// to `series`. `samples` may be `series` itself.
KERNEL remove_baseline(LAUNCH, __global const int* samples, uint start, uint len,
                       __global int* series, __global const int* medians, uint block, uint blocks,
                       uint reciprocal) {
    uint group = begin(launch_counter, first_group), each = CEIL_DIV(len, STRETCH);
    uint member = group / each, first = group % each * STRETCH + ITEM;
    samples += start + member * len, series += member * len, medians += member * blocks;
    for (uint i = first; i < min(len, first + STRETCH); i += GROUP) {
        uint halves = max(2 * i, block - 1) - (block - 1);
        uint index = min(halves / (2 * block), blocks - 1);
        int left = medians[index], right = medians[min(index + 1, blocks - 1)];
        uint weight = (halves - index * 2 * block) * reciprocal >> 1;
        series[i] = samples[i] - left - (int)((long)(right - left) * (int)weight >> 31);
    }
}

__constant int sine_terms[] = {WAVE_SINE};

// The product of two numbers with WAVE_SINE_BITS fractional bits.
int sine_product(int a, int b) {
    return (int)((long)a * (long)b >> WAVE_SINE_BITS);
}

// The whole samples by which the orbit of the RESAMPLE record `how` delays sample `index`.
int orbit_delay(__global const ulong* how, uint index) {
    uint block = index / WAVE_BLOCK;
    uint phase = (uint)((how[RESAMPLE_PHASE] + how[RESAMPLE_RATE] * block) >> 32);
    int x = (int)(phase + 0x40000000u >= 0x80000000u ? 0x80000000u - phase : phase);
    int square = sine_product(x, x), sum = 0;
    for (uint i = 0; i < sizeof(sine_terms) / sizeof(int); i++) {
        sum = sine_product(sum, square) + sine_terms[i];
    }
    long wave = (long)(int)how[RESAMPLE_AMPLITUDE] * (long)sine_product(sum, x);
    return (int)((wave + (long)(how[RESAMPLE_START] + how[RESAMPLE_SLOPE] * block)) >> WAVE_SHIFT);
}

// Sample `index` of the series as the RESAMPLE record `how` resamples it, or 0 past its end.
int resampled(__global const int* series, uint len, __global const ulong* how, uint index) {
    if (index >= len) return 0;
    if (how[RESAMPLE_AMPLITUDE] != 0) {
        return series[min(max((int)index + orbit_delay(how, index), 0), (int)len - 1)];
    }
    long curvature = (long)how[RESAMPLE_CURVATURE];
    if (curvature == 0) return series[index];
    ulong size = (ulong)(curvature > 0 ? curvature : -curvature);
    uint offset = ((uint)mul_hi((ulong)(2 * index) * (ulong)(len - index), size) + 1) / 2;
    return series[curvature > 0 ? max(index, offset) - offset : min(index + offset, len - 1)];
}

// Writes a MOMENTS record for each stretch of each member. Each series gives `turns` members, one for
// each RESAMPLE record in `resamplings`.
KERNEL moments(LAUNCH, __global const int* series, uint len, __global const ulong* resamplings,
               uint turns, __global uint* out) {
    __local ulong scratch[GROUP];
    uint group = begin(launch_counter, first_group), stretch = group % CEIL_DIV(len, STRETCH);
    uint member = group / CEIL_DIV(len, STRETCH);
    series += member / turns * len, resamplings += member % turns * RESAMPLE_SIZE;
    int sum = 0;
    long squares = 0;
    for (uint i = 0; i < ITEM_SAMPLES; i++) {
        int sample = resampled(series, len, resamplings, stretch * STRETCH + i * GROUP + ITEM);
        sum += sample;
        squares += (long)sample * sample;
    }
    ulong all = team_sum(scratch, GROUP, (ulong)(long)sum);
    ulong all_squares = team_sum(scratch, GROUP, (ulong)squares);
    if (ITEM == 0) {
        store_long(out + MOMENTS_SIZE * group + MOMENTS_SUM, all);
        store_long(out + MOMENTS_SIZE * group + MOMENTS_SQUARES, all_squares);
    }
}

// The running sum of each of those members, once it is resampled and normalised. `scales` has a
// SCALE record for each stretch. A work-item sums ITEM_SAMPLES neighbours, which pass through local
// memory so that device memory is read and written in order.
KERNEL running_sum(LAUNCH, __global const int* series, uint len, __global const ulong* resamplings,
                   uint turns, __global const ulong* scales, __global uint* sum) {
    __local int runs[GROUP * (ITEM_SAMPLES + 1)];
    __local long totals[GROUP];
    uint group = begin(launch_counter, first_group), stretch = group % CEIL_DIV(len, STRETCH);
    uint member = group / CEIL_DIV(len, STRETCH);
    series += member / turns * len, resamplings += member % turns * RESAMPLE_SIZE;
    scales += SCALE_SIZE * group, sum += member * len;
    ulong start = scales[SCALE_BEFORE], gain = scales[SCALE_GAIN], offset = scales[SCALE_OFFSET];
    for (uint i = ITEM; i < STRETCH; i += GROUP) {
        runs[i + i / ITEM_SAMPLES] = resampled(series, len, resamplings, stretch * STRETCH + i);
    }
    SYNC();
    __local int* mine = runs + ITEM * (ITEM_SAMPLES + 1);
    int own = 0;
    for (uint i = 0; i < ITEM_SAMPLES; i++) own += mine[i];
    long through = own;
    for (uint step = 1; step < GROUP; step *= 2) {
        totals[ITEM] = through;
        SYNC();
        if (ITEM >= step) through += totals[ITEM - step];
        SYNC();
    }
    ulong fixed = start + (ulong)(through - own) * gain - (ulong)(ITEM * ITEM_SAMPLES) * offset;
    for (uint i = 0; i < ITEM_SAMPLES; i++) {
        fixed += (ulong)(long)mine[i] * gain - offset;
        mine[i] = (int)((fixed + 0x80000000u) >> 32);
    }
    SYNC();
    for (uint i = ITEM; i < STRETCH && stretch * STRETCH + i < len; i += GROUP) {
        sum[stretch * STRETCH + i] = (uint)runs[i + i / ITEM_SAMPLES];
    }
}
