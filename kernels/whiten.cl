// The conditioning of science 2. `plan::science2` states the roundings.
//
// Each kernel takes a batch of series, which lie one after the other in every buffer. A transform
// has `count` points, which is a power of two.

// Sums runs of `factor` samples, in series of `stored` samples that lie in `samples` from `start`
// on, into series of `len`. `team` work-items share a run.
KERNEL reduce_series(LAUNCH, __global const int* samples, uint start, uint stored,
                     __global int* reduced, uint len, uint factor, uint shift, uint team) {
    __local ulong scratch[GROUP];
    uint group = begin(launch_counter, first_group), each = CEIL_DIV(len, GROUP / team);
    uint member = group / each, index = group % each * (GROUP / team) + ITEM / team;
    samples += start + member * stored;
    long sum = 0;
    if (index < len) {
        for (uint i = ITEM % team; i < factor; i += team) sum += samples[index * factor + i];
    }
    sum = (long)team_sum(scratch, team, (ulong)sum);
    if (index < len && ITEM % team == 0) {
        reduced[member * len + index] = (int)(sum * (1 << REDUCTION_BITS) >> shift);
    }
}

// Writes an EXTENT record for each block of `block` reduced samples. `team` work-items share one.
KERNEL extents(LAUNCH, __global const int* reduced, uint len, uint block, uint team,
               __global uint* out) {
    __local ulong scratch[GROUP];
    uint group = begin(launch_counter, first_group), blocks = CEIL_DIV(len, block);
    uint each = CEIL_DIV(blocks, GROUP / team);
    uint member = group / each, index = group % each * (GROUP / team) + ITEM / team;
    long sum = 0;
    int low = INT_MAX, high = INT_MIN;
    for (uint i = index * block + ITEM % team; i < min(len, (index + 1) * block); i += team) {
        int sample = reduced[member * len + i];
        sum += sample;
        low = min(low, sample);
        high = max(high, sample);
    }
    ulong all = team_sum(scratch, team, (ulong)sum);
    low = ~(int)team_max(scratch, team, ~low);
    high = (int)team_max(scratch, team, high);
    if (index < blocks && ITEM % team == 0) {
        out += EXTENT_SIZE * (member * blocks + index);
        store_long(out + EXTENT_SUM, all);
        out[EXTENT_LOW] = (uint)low;
        out[EXTENT_HIGH] = (uint)high;
    }
}

// Takes each series' RAMP out of it, and pads it with zeros. Two samples make a point.
KERNEL load_points(LAUNCH, __global const uint* reduced, uint len, __global const uint* ramps,
                   __global uint* points, uint count) {
    uint i = begin(launch_counter, first_group) * GROUP + ITEM;
    uint member = i / (2 * count), index = i % (2 * count);
    ramps += RAMP_SIZE * member;
    ulong level = load_long(ramps + RAMP_START) + load_long(ramps + RAMP_SLOPE) * index;
    points[i] = index < len
        ? (reduced[member * len + index] - (uint)(level >> 32)) << ramps[RAMP_SHIFT] : 0;
}

// (a + w b) / 2, rounded. The butterfly's other output is what that leaves of `a`.
int2 half_sum(int2 a, int2 b, int2 w) {
    long re = (long)b.x * w.x - (long)b.y * w.y, im = (long)b.x * w.y + (long)b.y * w.x;
    return (a + (int2)((int)(re >> TWIDDLE_BITS), (int)(im >> TWIDDLE_BITS)) + 1) >> 1;
}

#define BUTTERFLY(a, b, w) { int2 low = half_sum(a, b, w); b = a - low; a = low; }

// `source` holds transforms of `done` points one after another. This joins each with the one half
// of a series further on.
KERNEL fourier_2(LAUNCH, __global const int2* source, __global int2* target, uint count, uint total,
                 __global const int2* twiddles, uint done) {
    uint item = begin(launch_counter, first_group) * GROUP + ITEM, step = count / 2;
    if (item >= total / 2) return;
    uint i = item & (step - 1), k = i & (done - 1);
    source += 2 * (item - i) + i, target += 2 * (item - k) + k;
    int2 a = source[0], b = source[step];
    BUTTERFLY(a, b, twiddles[done + k])
    target[0] = a, target[done] = b;
}

// The same for three levels at once, which joins eight transforms.
KERNEL fourier_8(LAUNCH, __global const int2* source, __global int2* target, uint count, uint total,
                 __global const int2* twiddles, uint done) {
    uint item = begin(launch_counter, first_group) * GROUP + ITEM, step = count / 8;
    if (item >= total / 8) return;
    uint i = item & (step - 1), k = i & (done - 1);
    source += 8 * (item - i) + i, target += 8 * (item - k) + k, twiddles += k;
    int2 a = source[0], b = source[step], c = source[2 * step], d = source[3 * step];
    int2 e = source[4 * step], f = source[5 * step], g = source[6 * step], h = source[7 * step];
    int2 w = twiddles[done];
    BUTTERFLY(a, e, w) BUTTERFLY(b, f, w) BUTTERFLY(c, g, w) BUTTERFLY(d, h, w)
    w = twiddles[2 * done];
    BUTTERFLY(a, c, w) BUTTERFLY(b, d, w)
    w = twiddles[3 * done];
    BUTTERFLY(e, g, w) BUTTERFLY(f, h, w)
    BUTTERFLY(a, b, twiddles[4 * done]) BUTTERFLY(e, f, twiddles[5 * done])
    BUTTERFLY(c, d, twiddles[6 * done]) BUTTERFLY(g, h, twiddles[7 * done])
    target[0] = a, target[done] = e, target[2 * done] = c, target[3 * done] = g;
    target[4 * done] = b, target[5 * done] = f, target[6 * done] = d, target[7 * done] = h;
}

// Turns the transform of the points into the spectrum of the series, or conjugates back again.
KERNEL untangle(LAUNCH, __global const int2* source, __global int2* target, uint count,
                __global const int2* twiddles) {
    uint i = begin(launch_counter, first_group) * GROUP + ITEM, k = i & (count - 1);
    int2 own = source[i], mirror = source[i - k + ((count - k) & (count - 1))];
    int2 even = (int2)(own.x + mirror.x, own.y - mirror.y);
    int2 odd = (int2)(own.y + mirror.y, mirror.x - own.x);
    target[i] = half_sum(even >> 1, odd >> 1, twiddles[count + k]);
}

uint power_code(ulong power) {
    uint zeros = (uint)clz(power | 1);
    return (63 - zeros) << 8 | ((uint)(power << zeros >> 55) & 0xFF);
}

// Writes the level of each slot of each of `members` spectra.
KERNEL measure_spectrum(LAUNCH, __global const int2* bins, uint count, uint members,
                        __global uint* out) {
    uint i = begin(launch_counter, first_group) * GROUP + ITEM;
    uint slots = SPECTRUM_FINE + count / SPECTRUM_GROUP, slot = i % slots;
    if (i >= members * slots) return;
    uint len = slot < SPECTRUM_FINE ? 1 : SPECTRUM_GROUP;
    bins += i / slots * count + (len == 1 ? slot : (slot - SPECTRUM_FINE) * SPECTRUM_GROUP);
    ulong highest = 0, sum = 0;
    for (uint bin = 0; bin < len; bin++) {
        int2 value = bins[bin];
        ulong power = (ulong)((long)value.x * value.x) + (ulong)((long)value.y * value.y);
        highest = max(highest, power);
        sum += power;
    }
    out[i] = power_code(highest) << 16 | power_code(len == 1 ? sum : sum / SPECTRUM_GROUP);
}

// Multiplies each bin by the gain of its slot, and leaves the conjugate.
KERNEL apply_gains(LAUNCH, __global int2* bins, uint count, __global const uint* gains) {
    uint i = begin(launch_counter, first_group) * GROUP + ITEM, k = i & (count - 1);
    gains += i / count * (SPECTRUM_FINE + count / SPECTRUM_GROUP);
    uint gain = gains[k < SPECTRUM_FINE ? k : SPECTRUM_FINE + k / SPECTRUM_GROUP];
    uint mantissa = gain >> k % SPECTRUM_GROUP & 1 ? 0 : (gain << 8 | 0x80000000u) & 0xFFFF0000u;
    uint shift = 158 - (gain >> 23);
    long rounding = (long)1 << (shift - 1);
    int2 value = bins[i];
    bins[i] = (int2)((int)(((long)value.x * mantissa + rounding) >> shift),
                     -(int)(((long)value.y * mantissa + rounding) >> shift));
}

// Turns the points at the end of the way back into conditioned series of `len` samples.
KERNEL store_series(LAUNCH, __global const int* points, uint count, __global int* series, uint len) {
    uint group = begin(launch_counter, first_group), each = CEIL_DIV(len, GROUP);
    uint member = group / each, index = group % each * GROUP + ITEM;
    if (index >= len) return;
    int sample = min(max(points[member * 2 * count + index], -(1 << 24)), 1 << 24);
    series[member * len + index] = index % 2 ? -sample : sample;
}
