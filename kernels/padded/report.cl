// What the host needs of a chunk of science 2.

// Each piece is a run of sums, described by a SPAN record. A group adds up SPAN_SUMS of them.
KERNEL add_sums(LAUNCH, TABLE, __global const uint4* sums, __global uint4* out) {
    __local uint4 scratch[GROUP + PARTS];
    uint group = begin(launch_counter, first_group);
    Piece span = find_piece(table, pieces, hints, group);
    uint first = (group - span[GROUPS_FIRST]) * SPAN_SUMS;
    uint4 total = (uint4)(0);
    for (uint i = first + ITEM; i < min(span[SPAN_COUNT], first + SPAN_SUMS); i += GROUP) {
        total += sums[span[SPAN_FIRST] + i];
    }
    total = group_sum(scratch, total);
    if (ITEM == 0) out[group] = total;
}

// Each piece is one transform, described by a CELLS record. A work-item takes the part of one cell
// that lies in it, and writes each member's best key and the number of that key's bundle.
KERNEL best_of_cells(LAUNCH, TABLE, __global const uint* keys, uint cell, uint start,
                     __global uint2* out) {
    uint group = begin(launch_counter, first_group);
    Piece cells = find_piece(table, pieces, hints, group);
    uint part = (group - cells[GROUPS_FIRST]) * GROUP + ITEM, skipped = cells[CELLS_SKIPPED];
    uint bundles = cells[CELLS_BUNDLES], each = cells[CELLS_EACH];
    uint first = max(part * cell, skipped) - skipped, end = min((part + 1) * cell - skipped, bundles);
    if (part >= CEIL_DIV(skipped + bundles, cell)) return;
    for (uint member = 0; member < 2; member++) {
        __global const uint* own = keys + cells[CELLS_KEYS] + member * bundles * each;
        uint best = 0, place = 0;
        for (uint i = first * each; i < end * each; i++) {
            if (own[i] >> 8 > best >> 8) best = own[i], place = i;
        }
        out[start + 2 * (cells[CELLS_OUT] + part) + member] = (uint2)(best, place / each);
    }
}
