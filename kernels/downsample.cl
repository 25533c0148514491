// Making downsampled series from the running sum.

// Samples that a group makes. They have one more edge, which gives each work-item four.
#define GROUP_SAMPLES (4 * GROUP - 1)

// Each piece of the table is one downsampled series, described by a DOWNSAMPLE record. A sample is
// the difference of the running sum, which has `len` words for each member, at its two edges.
KERNEL downsample(LAUNCH, TABLE, __global const uint* sum, uint len, __global uint* downsampled) {
    __local uint edges[GROUP_SAMPLES + 1];
    uint group = begin(launch_counter, first_group);
    Piece piece = find_piece(table, pieces, hints, group);
    uint first = (group - piece[GROUPS_FIRST]) * GROUP_SAMPLES;
    uint count = min((uint)GROUP_SAMPLES, piece[DOWNSAMPLE_LEN] - first);
    ulong step = load_long(piece + DOWNSAMPLE_STEP);
    for (uint i = 0; i < 4; i++) {
        uint edge = i * GROUP + ITEM;
        edges[edge] = sum_at(sum + piece[DOWNSAMPLE_SUM], len, (first + min(edge, count)) * step);
    }
    SYNC();
    for (uint i = ITEM; i < count; i += GROUP) {
        downsampled[piece[DOWNSAMPLE_TARGET] + first + i] = edges[i + 1] - edges[i];
    }
}
