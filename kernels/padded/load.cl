// The first half of a pass in tiles: a butterfly on the way from device memory to local memory.
//
// A *unit* is the rows with one number in the blocks that a pass joins. They come in `runs` runs of
// LOWER inputs. Each run goes through a butterfly, and row q of run j is stored moved left by j q
// bins, at q STRIDE + j PITCH. The butterfly across the runs then needs only its own fixed shifts.
//
// The host defines:
//   LOWER, LOWER_BUTTERFLY   the rows of the butterfly, and its code: see `butterfly.rs`
//   STEPS      steps of radix 2 that make each of its inputs as that is loaded
//   PITCH, STRIDE
//   IS_FIRST   whether the inputs are samples, which have no halo
//   UNITS      0 for long rows, of which a group takes some columns of one unit; or the most units
//              of short, whole rows that a group takes
//   BURST      columns that a work-item loads before it stores any

#define TERMS (1 << STEPS)
#define LANES (GROUP < 32 ? GROUP : 32)

#if UNITS == 0

// Loads `columns` columns from `column` on, with their halo. The unit is row `row` of the blocks
// from `block` on, once STEPS steps have been taken. LANES work-items share a run.
void load_tile(__local uint* tile, __global const uint* source, Piece piece, uint runs, uint block,
               uint row, uint column, uint columns) {
    DECLARE_INPUT(piece)
    for (uint j = ITEM / LANES; j < runs; j += GROUP / LANES) {
        __global const uint* starts[LOWER * TERMS];
        uint shifts[LOWER * TERMS];
#pragma unroll
        for (uint i = 0; i < LOWER * TERMS; i++) {
            uint shift = (j * LOWER + i / TERMS) * row + doubling_shift(STEPS, row, i % TERMS);
            starts[i] = source + ROW_START(block + j * LOWER * TERMS + i, row >> STEPS);
            shifts[i] = MODULO(shift);
        }
#pragma unroll 1
        for (uint first = 0; first < columns + j * LOWER; first += LANES * BURST) {
            uint sums[BURST][LOWER];
#pragma unroll
            for (uint n = 0; n < BURST; n++) {
                uint x = WRAP(column + first + n * LANES + ITEM % LANES);
#if IS_FIRST
#define IN(i, shift) starts[i][shift ? WRAP(x + shift) : x]
#else
#define TERM(i, shift) (starts[(i) % (LOWER * TERMS)] + WRAP(x + shifts[(i) % (LOWER * TERMS)]))[shift]
#define IN(i, shift) (TERM(i * TERMS, shift) + (TERMS > 1 ? TERM(i * TERMS + 1, shift) : 0) \
    + (TERMS > 2 ? TERM(i * TERMS + 2, shift) + TERM(i * TERMS + 3, shift) : 0))
#endif
#define OUT(q, column, value) sums[n][q] = value;
                LOWER_BUTTERFLY
            }
#pragma unroll
            for (uint n = 0; n < BURST; n++) {
#pragma unroll
                for (uint q = 0; q < LOWER; q++) {
                    uint y = first + n * LANES + ITEM % LANES - j * q;
                    if (y < PITCH) tile[q * STRIDE + j * PITCH + y] = sums[n][q];
                }
            }
        }
    }
}

#else

// Loads `units` units from number `first` on. The work-items spread over runs, units and bins, and
// each row gets a halo in local memory.
void load_tile(__local uint* tile, __global const uint* source, Piece piece, uint runs, uint first,
               uint units) {
    DECLARE_INPUT(piece)
    for (uint item = ITEM; item < runs * UNITS * bins; item += GROUP) {
        uint index = mul_hi(item, reciprocal), y = item - index * bins, j = index / UNITS;
        uint unit = first + min(index % UNITS, units - 1);
        uint row = IS_FIRST ? 0 : unit & ((1 << levels) - 1), turn = MODULO(row);
        uint starts[LOWER], places[LOWER], place = WRAP(y + MODULO(j * LOWER * turn));
#pragma unroll
        for (uint i = 0; i < LOWER; i++) {
            starts[i] = ROW_START(((unit >> levels) * runs + j) * LOWER + i, row);
            places[i] = IS_FIRST ? y : place;
            place = WRAP(place + turn);
        }
        __local uint* out = tile + index % UNITS * LOWER * STRIDE + j * PITCH;
#define IN(i, shift) source[starts[i] + (shift ? WRAP(places[i] + shift) : places[i])]
#define OUT(q, column, value) \
    out[q * STRIDE + y] = value; \
    if (y + bins < PITCH) out[q * STRIDE + y + bins] = value; \
    y = min(y - j, y - j + bins);
        LOWER_BUTTERFLY
    }
}

#endif
#undef IN
#undef OUT
