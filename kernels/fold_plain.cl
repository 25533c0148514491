// Two levels of the FFA, straight through device memory. It needs no local memory, and suits any
// number of bins. LANES work-items share a row.

KERNEL fold_plain(LAUNCH, TABLE, __global const uint* restrict source, __global uint* restrict target) {
    uint group = begin(launch_counter, first_group);
    Piece fold = find_piece(table, pieces, hints, group);
    Share share = share_of(fold, group);
    uint bins = fold[PASS_BINS], end = share.column + share.columns;
    for (uint row = ITEM / LANES; row < share.rows; row += GROUP / LANES) {
        Term whole = root(share.block.first, share.block.rows, share.block.row + row);
        uint2 a = locate(fold, descend(whole, 2, 0));
        uint2 b = locate(fold, descend(whole, 2, 1));
        uint2 c = locate(fold, descend(whole, 2, 2));
        uint2 d = locate(fold, descend(whole, 2, 3));
        __global uint* out = target + fold[FOLD_TARGET]
                           + (whole.first + whole.row) * fold[FOLD_TARGET_PITCH];
#pragma unroll 4
        for (uint bin = share.column + ITEM % LANES; bin < end; bin += LANES) {
            out[bin] = source[a.x + bin] + source[b.x + WRAP(bin + b.y, bins)]
                     + source[c.x + WRAP(bin + c.y, bins)] + source[d.x + WRAP(bin + d.y, bins)];
        }
    }
}
