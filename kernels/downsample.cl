// Making stages from the running sum.

// Samples that a group makes. One edge more is four for each work-item.
#define STAGE_CHUNK (4 * GROUP - 1)

// A piece is a stage: where it goes, its length, the two halves of its step, and where its series'
// running sum starts.
KERNEL downsample(LAUNCH, TABLE, __global const uint* sum, uint len, __global uint* stages) {
    __local uint edges[STAGE_CHUNK + 1];
    uint group = begin(ledger, first_group);
    __global const uint* stage = find_piece(table, pieces, hints, group);
    uint first = (group - stage[0]) * STAGE_CHUNK, count = min((uint)STAGE_CHUNK, stage[3] - first);
    ulong step = (ulong)stage[5] << 32 | stage[4];
    for (uint i = 0; i < 4; i++) {
        uint edge = i * GROUP + ITEM;
        edges[edge] = sum_at(sum + stage[6], len, (first + min(edge, count)) * step);
    }
    SYNC();
    for (uint i = ITEM; i < count; i += GROUP) stages[stage[2] + first + i] = edges[i + 1] - edges[i];
}
