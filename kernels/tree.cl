// The tree of additions in the FFA, and what the folding and scoring kernels share. Their pieces of
// work hold a PASS record, followed by a FOLD or a SCORE record.
//
// A pass reads one buffer and writes another, with a transform's rows in the same order in both.
// Each buffer starts with a row of zeros, which stands for a block of no rows.

// Row `row` of the transform of the block of `rows` rows that starts at `first`, rotated left by
// `shift` bins. `Term` in kernels/cpu is the same for the CPU.
typedef struct {
    uint first, rows, row, shift;
} Term;

Term root(uint first, uint rows, uint row) {
    Term term;
    term.first = first, term.rows = rows, term.row = row, term.shift = 0;
    return term;
}

// A row is the sum of `2^levels` terms that lie `levels` further down the tree. This is number
// `index` of them.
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

// Where a term's row starts in the source, and its shift in bins.
uint2 locate(Piece pass, Term term) {
    uint offset = pass[PASS_SOURCE] + (term.first + term.row) * pass[PASS_SOURCE_PITCH];
    return (uint2)(term.rows > 0 ? offset : 0, term.shift % pass[PASS_BINS]);
}

// `bin` modulo `bins`, for a bin below twice `bins`. If it is in the row already, the unsigned
// difference wraps and is the larger.
#define WRAP(bin, bins) min((bin), (bin) - (bins))

// A fold group's share of its transform.
typedef struct {
    Term block;
    uint rows, column, columns;
} Share;

Share share_of(Piece fold, uint group) {
    group -= fold[GROUPS_FIRST];
    uint strip = group / fold[FOLD_TILES], block = strip / fold[FOLD_SPANS];
    Share share;
    share.block = descend(root(0, fold[PASS_ROWS], 0), fold[FOLD_DEPTH], block);
    share.block.row = min((strip - block * fold[FOLD_SPANS]) * fold[FOLD_SPAN], share.block.rows);
    share.rows = min(fold[FOLD_SPAN], share.block.rows - share.block.row);
    share.column = (group - strip * fold[FOLD_TILES]) * fold[FOLD_COLUMNS];
    share.columns = min(fold[FOLD_COLUMNS], fold[PASS_BINS] - share.column);
    return share;
}

// What every row of a transform must add up to: the sum of all its samples. A row that does not is
// given the score FAULT, which the host looks for.
uint expected_total(Piece score, __global const uint* sum, uint len) {
    return sum_at(sum + score[SCORE_SUM], len, load_long(score + SCORE_END));
}

#define FAULT INT_MAX

// The score of a boxcar, as `plan::Factor::score` gives it.
int weigh(int boxcar, uint total, int2 factor) {
    long weighed = ((long)boxcar * factor.x - (long)(int)total * factor.y + (1 << (FACTOR_SHIFT - 1)))
                   >> FACTOR_SHIFT;
    return (int)min(max(weighed, -(long)FACTOR_LIMIT), (long)FACTOR_LIMIT);
}
