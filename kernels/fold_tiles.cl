// Several levels of the FFA for one trip through device memory.
//
// A group makes a tile of neighbouring rows. Those need only a few rows of each part of the block,
// at shifts that differ by little. So the group first sums those rows into local memory, each
// rotated by its part's shift in the tile's first row, and then sums the tile from them.
//
// The host defines:
//   LOWER, UPPER   levels added on the way into local memory, and out of it
//   ROWS           rows of local memory; a multiple of 2^UPPER
//   COLUMNS        the widest tile
//   HALO           further columns that the remaining shifts reach
//   WHOLE          1 if a tile is a whole row, whose halo is a copy of its start
//   LANES          work-items that share a row

#define LOWER_TERMS (1 << LOWER)
#define PARTS (1 << UPPER)
#define SLOTS (ROWS / PARTS)
#define TEAMS (GROUP / LANES)
#define LOADS CEIL_DIV(COLUMNS + (WHOLE ? 0 : HALO), LANES)
#define STORES CEIL_DIV(COLUMNS, LANES)
#define PITCH (COLUMNS + HALO)
#define UNUSED 0xFFFFFFFFu

// Load `i` from a row that starts at `shift`. A lane past the end of a tile that may
// wrap loads the last column again, which spares a branch.
#define STRAIGHT(i, shift) (row + (shift) + lane)[(i) * LANES]
#define WRAPPED(i, shift) row[WRAP(min((i) * LANES + lane, wanted - 1) + (shift), bins)]

#define ADD_TERM(term, LOAD) { \
    uint2 place = terms[term]; \
    __global const uint* row = source + place.x; \
    _Pragma("unroll") for (uint i = 0; i < LOADS; i++) sums[i] += LOAD(i, place.y); \
}

// At the bottom of the tree, blocks of two or three rows lack a term or two. Each case is one
// stretch of code, so that all its loads are in flight together.
#if LOWER == 2
#define ADD_TERMS(LOAD) \
    if (terms[2].x == 0) { ADD_TERM(1, LOAD) ADD_TERM(3, LOAD) } \
    else if (terms[0].x == 0) { ADD_TERM(1, LOAD) ADD_TERM(2, LOAD) ADD_TERM(3, LOAD) } \
    else { ADD_TERM(0, LOAD) ADD_TERM(1, LOAD) ADD_TERM(2, LOAD) ADD_TERM(3, LOAD) }
#else
#define ADD_TERMS(LOAD) _Pragma("unroll") for (uint term = 0; term < LOWER_TERMS; term++) ADD_TERM(term, LOAD)
#endif

KERNEL fold_tiles(LAUNCH, TABLE, __global const uint* restrict source, __global uint* restrict target) {
    __local uint tile[ROWS * PITCH];
    // The terms of each row of `tile`, and where in `tile` those of each row of the result start.
    __local uint2 lower[ROWS * LOWER_TERMS];
    __local uint upper[ROWS * PARTS];

    uint group = begin(launch_counter, first_group);
    Piece fold = find_piece(table, pieces, hints, group);
    Share share = share_of(fold, group);
    uint bins = fold[PASS_BINS];
    Term top = root(share.block.first, share.block.rows, share.block.row), bottom = top;
    bottom.row += share.rows - 1;

    for (uint i = ITEM; i < ROWS * (LOWER_TERMS + PARTS); i += GROUP) {
        if (i < ROWS * LOWER_TERMS) {
            uint slot = i / LOWER_TERMS;
            Term part = descend(top, UPPER, slot / SLOTS);
            part.row += slot % SLOTS;
            part.shift += share.column;
            bool used = share.rows > 0 && part.row <= descend(bottom, UPPER, slot / SLOTS).row;
            lower[i] = used ? locate(fold, descend(part, LOWER, i % LOWER_TERMS)) : (uint2)(UNUSED);
        } else {
            uint term = i - ROWS * LOWER_TERMS, index = term % PARTS;
            Term first = descend(top, UPPER, index);
            Term part = descend(root(top.first, top.rows, top.row + term / PARTS), UPPER, index);
            uint shift = part.shift - first.shift;
            if (WHOLE && shift >= bins) shift %= bins;
            upper[term] = (index * SLOTS + part.row - first.row) * PITCH + shift;
        }
    }
    SYNC();

    uint lane = ITEM % LANES, team = ITEM < TEAMS * LANES ? ITEM / LANES : ROWS;
    uint wanted = WHOLE ? bins : share.columns + HALO;
    for (uint slot = team; slot < ROWS; slot += TEAMS) {
        if (lower[slot * LOWER_TERMS].x == UNUSED) continue;
        uint sums[LOADS];
#pragma unroll
        for (uint i = 0; i < LOADS; i++) sums[i] = 0;
        __local const uint2* terms = lower + slot * LOWER_TERMS;
        uint furthest = 0;
#pragma unroll
        for (uint term = 0; term < LOWER_TERMS; term++) furthest = max(furthest, terms[term].y);
        if (!WHOLE && furthest + LOADS * LANES <= bins) {
            ADD_TERMS(STRAIGHT)
        } else {
            ADD_TERMS(WRAPPED)
        }
#pragma unroll
        for (uint i = 0; i < LOADS; i++) {
            uint column = i * LANES + lane;
            if (column < wanted) tile[slot * PITCH + column] = sums[i];
            if (WHOLE && i * LANES < HALO && column < min((uint)HALO, bins)) {
                tile[slot * PITCH + bins + column] = sums[i];
            }
        }
    }
    SYNC();

    uint pitch = fold[FOLD_TARGET_PITCH];
    target += fold[FOLD_TARGET] + (top.first + top.row) * pitch + share.column + lane;
    for (uint row = team; row < share.rows; row += TEAMS) {
        __local const uint* parts[PARTS];
#pragma unroll
        for (uint part = 0; part < PARTS; part++) parts[part] = tile + upper[row * PARTS + part] + lane;
#pragma unroll
        for (uint i = 0; i < STORES; i++) {
            if (i * LANES + lane < share.columns) {
                uint sum = 0;
#pragma unroll
                for (uint part = 0; part < PARTS; part++) sum += parts[part][i * LANES];
                target[row * pitch + i * LANES] = sum;
            }
        }
    }
}
