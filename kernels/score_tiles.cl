// The last levels of the FFA and the boxcars, so that finished rows never reach device memory.
//
// Rows are summed into local memory. Each work-item then keeps the running sum of RUN neighbouring
// bins in registers, and takes the boxcars that start there.
//
// The host defines:
//   LEVELS         levels added on the way in
//   LANES          work-items that share a row on the way in
//   TEAM           work-items that share a row's boxcars; a power of two
//   RUN            odd, so that a team's loads fall in different banks of local memory;
//                  TEAM * RUN covers a row
//   NARROW         1 if TEAM * RUN is at most twice the fewest bins
//   PITCH          words between rows; at least TEAM * RUN + WIDEST
//   WIDTHS(DO)     DO(index, width) for each of the WIDTH_COUNT widths, up to WIDEST

#define TERMS (1 << LEVELS)
#define ROWS (GROUP / TEAM)
#define COVERED (TEAM * RUN)
#define LOADS CEIL_DIV(COVERED, LANES)
// Loads of one term that are in flight together.
#define BURST CEIL_DIV(LOADS, CEIL_DIV(LOADS, 11))

KERNEL score_tiles(LAUNCH, TABLE, __global const uint* restrict source, __global const uint* sum,
                   uint len, __global const int2* factors, __global int* scores, uint column_len) {
    __local uint tile[ROWS * LARGER(PITCH, WIDTH_COUNT * (TEAM + 1))];
    __local uint2 terms[ROWS * TERMS];
    __local uint totals[GROUP];
    __local uint expected;

    uint group = begin(launch_counter, first_group);
    Piece score = find_piece(table, pieces, hints, group);
    uint bins = score[PASS_BINS], first = (group - score[GROUPS_FIRST]) * ROWS;
    uint rows = min((uint)ROWS, score[SCORE_COUNT] - first);

    // Rows past the last repeat it, so that every work-item has something to do.
    for (uint i = ITEM; i < ROWS * TERMS; i += GROUP) {
        Term whole = root(0, score[PASS_ROWS], score[SCORE_FIRST] + first + min(i / TERMS, rows - 1));
        terms[i] = locate(score, descend(whole, LEVELS, i % TERMS));
    }
    SYNC();
    if (ITEM == GROUP - 1) expected = expected_total(score, sum, len);

    uint lane = ITEM % LANES;
    for (uint row = ITEM < GROUP / LANES * LANES ? ITEM / LANES : ROWS; row < ROWS; row += GROUP / LANES) {
#pragma unroll 1
        for (uint start = lane; start < COVERED; start += BURST * LANES) {
            uint sums[BURST], columns[BURST];
#pragma unroll
            for (uint i = 0; i < BURST; i++) {
                uint column = min(start + i * LANES, (uint)COVERED - 1);
                columns[i] = NARROW ? WRAP(column, bins) : column % bins;
                sums[i] = 0;
            }
#pragma unroll
            for (uint term = 0; term < TERMS; term++) {
                uint2 place = terms[row * TERMS + term];
                __global const uint* from = source + place.x;
#pragma unroll
                for (uint i = 0; i < BURST; i++) {
                    sums[i] += from[term == 0 ? columns[i] : WRAP(columns[i] + place.y, bins)];
                }
            }
#pragma unroll
            for (uint i = 0; i < BURST; i++) {
                if (start + i * LANES < COVERED) tile[row * PITCH + start + i * LANES] = sums[i];
            }
        }
    }
    SYNC();

    uint row = ITEM / TEAM, member = ITEM % TEAM;
    __local uint* profile = tile + row * PITCH;
    __local uint* mine = profile + member * RUN;
    uint running[RUN];
    // Without `volatile`, PoCL 7.1 reads the bins again after they have been overwritten below.
    volatile __local uint* bins_of_mine = mine;
    running[0] = bins_of_mine[0];
#pragma unroll
    for (uint i = 1; i < RUN; i++) running[i] = running[i - 1] + bins_of_mine[i];
    totals[ITEM] = running[RUN - 1];
    SYNC();
    uint before = 0;
#pragma unroll
    for (uint other = 0; other + 1 < TEAM; other++) {
        uint total = totals[row * TEAM + other];
        before += other < member ? total : 0;
    }
#pragma unroll
    for (uint i = 0; i < RUN; i++) mine[i] = running[i] += before;
    SYNC();
    uint total = profile[bins - 1];
    for (uint bin = COVERED + member; bin < COVERED + WIDEST; bin += TEAM) {
        profile[bin] = profile[bin - bins] + total;
    }
    if (member == 0) totals[row] = total;
    SYNC();

    // Each width has a short loop of its own. AMD's and Intel's compilers would not unroll one long
    // loop over all the ends, and would then keep `running` in scratch memory.
    int best[WIDTH_COUNT];
#define BOXCAR(index, width) \
    best[index] = INT_MIN; \
    _Pragma("unroll") for (int i = 0; i < RUN; i++) { \
        uint end = i + width < RUN ? running[(i + width) % RUN] : mine[i + width]; \
        best[index] = max(best[index], (int)(end - running[i])); \
    }
    WIDTHS(BOXCAR)
    SYNC();

#define HAND_IN(index, width) tile[(index * ROWS + row) * (TEAM + 1) + member] = (uint)best[index];
    WIDTHS(HAND_IN)
    SYNC();
    for (uint i = ITEM; i < WIDTH_COUNT * ROWS; i += GROUP) {
        uint index = i / ROWS, place = i % ROWS;
        int boxcar = INT_MIN;
#pragma unroll
        for (uint other = 0; other < TEAM; other++) boxcar = max(boxcar, (int)tile[i * (TEAM + 1) + other]);
        if (place < rows) {
            scores[index * column_len + score[SCORE_SCORES] + first + place] =
                totals[place] == expected
                    ? weigh(boxcar, expected, factors[score[SCORE_FACTORS] + index]) : FAULT;
        }
    }
}
