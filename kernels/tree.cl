// The shape of the FFA, and the pieces of work that the folding kernels take.
//
// A pass reads one buffer and writes another, with a transform's rows in the same order in both.
// Each buffer starts with a row of zeros, which stands for a block of no rows.

// One row of a block's transform, rotated left. `plan::tree` has its twin.
typedef struct {
    uint first, rows, row, shift;
} Term;

Term root(uint first, uint rows, uint row) {
    Term term;
    term.first = first, term.rows = rows, term.row = row, term.shift = 0;
    return term;
}

// Term number `index` of the `2^levels` that lie `levels` down.
Term descend(Term term, uint levels, uint index) {
    while (levels-- > 0) {
        uint head = term.rows / 2, odd = term.rows & 1;
        if (index >> levels & 1) {
            uint tail = (term.row + odd) / 2;
            term.first += head, term.rows -= head;
            term.shift += term.row - tail, term.row = tail;
        } else {
            term.row = (term.row - (term.row > head ? odd : 0)) / 2;
            term.rows = head;
        }
    }
    return term;
}

// One transform in one pass.
typedef struct {
    uint first_group, end_group;
    uint source, source_pitch, rows, bins;
} Pass;

// A pass that makes the blocks `depth` levels down. A group makes up to `span` rows and `columns`
// columns of one block.
typedef struct {
    Pass pass;
    uint target, target_pitch, depth, spans, span, tiles, columns;
} Fold;

// The last pass, which scores `count` rows from `first` on. Its samples end at `end_high` and a
// fraction `end_low` in the series whose running sum starts at `sum`.
typedef struct {
    Pass pass;
    uint first, count, scores, factors, end_low, end_high, sum;
} Score;

// Where a term's row starts in the source, and its shift in bins.
uint2 locate(__global const Pass* pass, Term term) {
    uint offset = pass->source + (term.first + term.row) * pass->source_pitch;
    return (uint2)(term.rows > 0 ? offset : 0, term.shift % pass->bins);
}

// Brings a bin under twice `bins` into the row.
#define WRAP(bin, bins) min((bin), (bin) - (bins))

// A fold group's share of its transform.
typedef struct {
    Term block;
    uint rows, column, columns;
} Share;

Share share_of(__global const Fold* fold, uint group) {
    group -= fold->pass.first_group;
    uint strip = group / fold->tiles, block = strip / fold->spans;
    Share share;
    share.block = descend(root(0, fold->pass.rows, 0), fold->depth, block);
    share.block.row = min((strip - block * fold->spans) * fold->span, share.block.rows);
    share.rows = min(fold->span, share.block.rows - share.block.row);
    share.column = (group - strip * fold->tiles) * fold->columns;
    share.columns = min(fold->columns, fold->pass.bins - share.column);
    return share;
}

// Every row of a transform adds up to this. A row that does not is scored FAULT.
uint expected_total(__global const Score* score, __global const uint* sum, uint len) {
    return sum_at(sum + score->sum, len, (ulong)score->end_high << 32 | score->end_low);
}

#define FAULT INT_MAX

int weigh(int boxcar, uint total, int2 factor) {
    long weighed = ((long)boxcar * factor.x - (long)(int)total * factor.y + (1 << 23)) >> 24;
    return (int)min(max(weighed, 1 - ((long)1 << 30)), ((long)1 << 30) - 1);
}
