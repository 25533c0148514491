// Removing zapped frequencies with an integer Fourier transform of `count` points. `plan::Notch`
// states the roundings.

// Turns the series into complex points, padded with zeros.
KERNEL notch_load(LAUNCH, __global const int* series, uint len, __global int2* points, uint count) {
    uint i = begin(launch_counter, first_group) * GROUP + ITEM;
    if (i < count) points[i] = (int2)(i < len ? series[i] * (1 << NOTCH_HEADROOM) : 0, 0);
}

long2 multiply(int2 a, int2 b) {
    return (long2)((long)a.x * b.x - (long)a.y * b.y, (long)a.x * b.y + (long)a.y * b.x);
}

int2 narrow(long2 value, int bits) {
    return (int2)((int)(value.x >> bits), (int)(value.y >> bits));
}

// The butterflies between points `2^level` apart. Level 0, the last, also clears every frequency
// that is not zapped.
KERNEL notch_forward(LAUNCH, __global int2* points, uint count, __global const int2* twiddles,
                     uint level, __global const uint* mask) {
    uint i = begin(launch_counter, first_group) * GROUP + ITEM;
    if (i >= count / 2) return;
    uint low = i + (i >> level << level), high = low + (1 << level);
    long2 turned = multiply(points[high], twiddles[i >> level]);
    long2 a = ((long2)(points[low].x, points[low].y) + 1) * (1 << NOTCH_ONE);
    uint keep = level > 0 ? 3 : mask[low / 32] >> low % 32;
    points[low] = keep & 1 ? narrow(a + turned, NOTCH_ONE + 1) : (int2)(0);
    points[high] = keep & 2 ? narrow(a - turned, NOTCH_ONE + 1) : (int2)(0);
}

// Undoes one level of `notch_forward`.
KERNEL notch_inverse(LAUNCH, __global uint2* points, uint count, __global const int2* twiddles,
                     uint level) {
    uint i = begin(launch_counter, first_group) * GROUP + ITEM;
    if (i >= count / 2) return;
    uint low = i + (i >> level << level), high = low + (1 << level);
    uint2 a = points[low], b = points[high];
    int2 twiddle = twiddles[i >> level];
    long2 turned = multiply(as_int2(a - b), (int2)(twiddle.x, -twiddle.y));
    points[low] = a + b;
    points[high] = as_uint2(narrow(turned + (1 << (NOTCH_ONE - 1)), NOTCH_ONE));
}

// Subtracts what is left in `points`, the zapped frequencies, from the series.
KERNEL notch_subtract(LAUNCH, __global int* series, uint len, __global const int2* points) {
    uint i = begin(launch_counter, first_group) * GROUP + ITEM;
    if (i >= len) return;
    int zapped = ((points[i].x >> (NOTCH_HEADROOM - 1)) + 1) >> 1;
    series[i] = min(max(series[i] - zapped, -(1 << 24)), 1 << 24);
}
