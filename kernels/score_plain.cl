// Scoring finished rows in device memory. A work-item slides one boxcar along one row. It needs no
// local memory, and suits any bins and widths.

KERNEL score_plain(LAUNCH, TABLE, __global const uint* source, __global const uint* sum, uint len,
                   __global const int2* factors, __global int* scores, uint column_len,
                   __global const uint* widths, uint width_count) {
    uint group = begin(launch_counter, first_group);
    Piece score = find_piece(table, pieces, hints, group);
    uint item = (group - score[GROUPS_FIRST]) * GROUP + ITEM;
    uint row = item / width_count, index = item % width_count;
    if (row >= score[SCORE_COUNT]) return;
    uint bins = score[PASS_BINS], width = widths[index];
    source += score[PASS_SOURCE] + (score[SCORE_FIRST] + row) * score[PASS_SOURCE_PITCH];
    uint boxcar = 0, total = 0;
    for (uint bin = 0; bin < width; bin++) boxcar += source[bin];
    int best = INT_MIN;
    for (uint bin = 0; bin < bins; bin++) {
        best = max(best, (int)boxcar);
        total += source[bin];
        boxcar += source[WRAP(bin + width, bins)] - source[bin];
    }
    scores[index * column_len + score[SCORE_SCORES] + row] =
        total == expected_total(score, sum, len)
            ? weigh(best, total, factors[score[SCORE_FACTORS] + index]) : FAULT;
}
