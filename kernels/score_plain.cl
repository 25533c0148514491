// Scoring finished rows in device memory. A work-item slides one boxcar along one row. It needs no
// local memory, and suits any bins and widths.

KERNEL score_plain(LAUNCH, TABLE, __global const uint* source, __global const uint* sum, uint len,
                   __global const int2* factors, __global int* scores, uint column_len,
                   __global const uint* widths, uint width_count) {
    uint group = begin(ledger, first_group);
    __global const Score* score = (__global const Score*)find_piece(table, pieces, hints, group);
    uint item = (group - score->pass.first_group) * GROUP + ITEM;
    uint row = item / width_count, index = item % width_count;
    if (row >= score->count) return;
    uint bins = score->pass.bins, width = widths[index];
    source += score->pass.source + (score->first + row) * score->pass.source_pitch;
    uint boxcar = 0, total = 0;
    for (uint bin = 0; bin < width; bin++) boxcar += source[bin];
    int best = INT_MIN;
    for (uint bin = 0; bin < bins; bin++) {
        best = max(best, (int)boxcar);
        total += source[bin];
        boxcar += source[WRAP(bin + width, bins)] - source[bin];
    }
    scores[index * column_len + score->scores + row] =
        total == expected_total(score, sum, len) ? weigh(best, total, factors[score->factors + index]) : FAULT;
}
