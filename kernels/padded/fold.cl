// A step of radix 8 LOWER: `load_tile`, and then a butterfly of 8 on the way back to device memory.
//
// The host also defines:
//   UPPER_BUTTERFLY   the code of that butterfly, for four columns
//   REQUANTISES       whether the outputs are requantised; the group then writes their sum

KERNEL fold_pairs(LAUNCH, TABLE, __global const uint* restrict source,
                  __global uint4* restrict target, __global uint4* sums) {
    __local uint4 tile[LARGER(LARGER(UNITS, 1) * LOWER * STRIDE / 4, GROUP + PARTS)];
    uint group = begin(launch_counter, first_group);
    Piece fold = find_piece(table, pieces, hints, group);
    uint part = group - fold[GROUPS_FIRST], pitch = fold[TILES_PITCH] / 4;
#if UNITS == 0
    uint unit = part / fold[TILES_TILES], units = 1, levels = IS_FIRST ? 0 : fold[INPUT_LEVELS];
    uint column = (part - unit * fold[TILES_TILES]) * fold[TILES_COLUMNS];
    uint columns = min(fold[TILES_COLUMNS], 4 * pitch - column);
    load_tile((__local uint*)tile, source, fold, 8, (unit >> levels) * 8 * LOWER,
              unit & ((1 << levels) - 1), column, columns);
#else
    uint unit = part * UNITS, units = min((uint)UNITS, fold[TILES_UNITS] - unit);
    uint column = 0, columns = 4 * pitch;
    load_tile((__local uint*)tile, source, fold, 8, unit, units);
#endif
    SYNC();

    // A work-item makes four columns of 8 rows.
    uint quads = columns / 4, inverse = (65535 + quads) / quads;
    uint4 total = (uint4)(0);
    target += (fold[TILES_TARGET] + column) / 4 + unit * 8 * LOWER * pitch;
#pragma unroll 1
    for (uint item = ITEM; item < units * LOWER * quads; item += GROUP) {
        uint q = item * inverse >> 16;
        q -= q * quads > item ? 1 : 0;
        uint quad = item - q * quads, in[8][12], out[8][4];
#pragma unroll
        for (uint i = 0; i < 8 * 3; i++) {
            uint j = i / 3, first = i % 3 * 4;
            uint4 four = first < 4 + j ? tile[q * (STRIDE / 4) + (j * PITCH + first) / 4 + quad] : (uint4)(0);
            in[j][first] = four.x, in[j][first + 1] = four.y;
            in[j][first + 2] = four.z, in[j][first + 3] = four.w;
        }
#define IN(j, column) in[j][column]
#if REQUANTISES
#define OUT(row, at, value) \
    out[row][at] = requantise(value, fold[TILES_SHIFT], (int)fold[TILES_LIMIT], \
                              column + 4 * quad + at < fold[INPUT_BINS] ? 1 : 0, &total);
#else
#define OUT(row, at, value) out[row][at] = value;
#endif
        UPPER_BUTTERFLY
#pragma unroll
        for (uint row = 0; row < 8; row++) {
            uint4 four = (uint4)(out[row][0], out[row][1], out[row][2], out[row][3]);
            target[(8 * q + row) * pitch + quad] = four;
        }
    }
#if REQUANTISES
    SYNC();
    total = group_sum(tile, total);
    if (ITEM == 0) sums[fold[TILES_SUMS] + part] = total;
#endif
}
