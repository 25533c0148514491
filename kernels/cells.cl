// What the host needs of a chunk's scores in science 2.

// Writes a CELL record for each cell of `cell` trial periods that a chunk touches, in each member.
// The chunk has `widths` columns of `rows` scores for each member, and starts `skipped` trial
// periods into a cell. `team` work-items share a cell.
KERNEL best_of_cells(LAUNCH, __global const int* scores, uint rows, uint widths, uint skipped,
                     uint cell, uint team, __global uint* out) {
    __local ulong scratch[GROUP];
    uint group = begin(launch_counter, first_group), cells = CEIL_DIV(skipped + rows, cell);
    uint each = CEIL_DIV(cells, GROUP / team);
    uint member = group / each, index = group % each * (GROUP / team) + ITEM / team;
    uint first = max(index * cell, skipped) - skipped, end = min((index + 1) * cell - skipped, rows);
    scores += member * widths * rows;
    int best = INT_MIN;
    uint place = 0;
    for (uint row = first + ITEM % team; row < end; row += team) {
        for (uint width = 0; width < widths; width++) {
            int score = scores[width * rows + row];
            if (score > best) best = score, place = row * widths + width;
        }
    }
    // Of equal scores, the one with the lowest place has the highest key.
    long key = team_max(scratch, team, (long)((ulong)(uint)best << 32 | ~place));
    if (index < cells && ITEM % team == 0) {
        out += CELL_SIZE * (member * cells + index);
        out[CELL_SCORE] = (uint)((ulong)key >> 32);
        out[CELL_PLACE] = ~(uint)key;
    }
}
