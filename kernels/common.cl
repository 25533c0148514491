// What every program starts with. All kernels are OpenCL C 1.0, with no floating point, no
// atomics and no stores of single bytes. Sums that may wrap are unsigned.
//
// The host defines:
//   GROUP   work-items in a group; a power of two
// It also defines the constants and the offsets of record fields, such as GROUPS_END, that
// crates/engine/src/opencl/records.rs describes. kernels.rs, beside it, lists the parameters of
// every kernel.
//
// Every kernel is one-dimensional and begins with the parameters LAUNCH. The host may cut its
// groups into launches anywhere, and `begin` gives a group its number in the whole.

#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define LAUNCH __global uint* launch_counter, uint first_group
#define ITEM ((uint)get_local_id(0))
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))

// Returns the number of this group, and adds one to the launch counter. The host compares the
// counter with its own count, and so notices a launch that the driver dropped.
uint begin(LAUNCH) {
    if (get_global_id(0) == get_global_size(0) - 1) launch_counter[0] += 1;
    return first_group + (uint)get_group_id(0);
}

// The running sum at `position`, which has 32 fractional bits. `sum[i]` ends with sample i.
uint sum_at(__global const uint* sum, uint len, ulong position) {
    uint index = (uint)(position >> 32);
    if (index >= len) return sum[len - 1];
    uint left = index > 0 ? sum[index - 1] : 0;
    long part = (long)(int)(sum[index] - left) * (long)(uint)position;
    return left + (uint)(((ulong)part + (ulong)(left * 0x9E3779B1u)) >> 32);
}

// What one value adds to a digest.
ulong digest(uint row, uint width, uint value) {
    uint key = row * 0x9E3779B1u + (width + 1) * 0x85EBCA77u;
    uint mixed = key ^ value;
    mixed = (mixed ^ mixed >> 16) * 0x7FEB352Du;
    mixed = (mixed ^ mixed >> 15) * 0x846CA68Bu;
    return (ulong)(mixed ^ mixed >> 16) * (ulong)(key | 1);
}

// The word of `scratch` that this work-item's team has filled. Without `volatile`, PoCL 7.1 may read
// it only after the next team function has overwritten it.
ulong own_team(volatile __local ulong* scratch, uint team) {
    return scratch[ITEM & ~(team - 1)];
}

// Sums `value` over each run of `team` work-items, a power of two. `scratch` holds GROUP.
ulong team_sum(__local ulong* scratch, uint team, ulong value) {
    SYNC();
    scratch[ITEM] = value;
    for (uint step = team / 2; step > 0; step /= 2) {
        SYNC();
        if ((ITEM & (team - 1)) < step) scratch[ITEM] += scratch[ITEM + step];
    }
    SYNC();
    return own_team(scratch, team);
}

// The highest `value` of each run of `team` work-items, in the same way.
long team_max(__local ulong* scratch, uint team, long value) {
    SYNC();
    scratch[ITEM] = (ulong)value;
    for (uint step = team / 2; step > 0; step /= 2) {
        SYNC();
        if ((ITEM & (team - 1)) < step) {
            scratch[ITEM] = (ulong)max((long)scratch[ITEM], (long)scratch[ITEM + step]);
        }
    }
    SYNC();
    return (long)own_team(scratch, team);
}

// 64-bit numbers in a record are two words, the low one first.
ulong load_long(__global const uint* words) {
    return (ulong)words[1] << 32 | words[0];
}

void store_long(__global uint* words, ulong value) {
    words[0] = (uint)value;
    words[1] = (uint)(value >> 32);
}

// A table lists pieces of work from word `pieces` on. Each is PIECE words long, and starts with a
// GROUPS record that says which groups do it. From word `hints` on, the table has the number of the
// piece of every HINTED-th group, where the search for a later group starts.
#define TABLE __global const uint* table, uint pieces, uint hints
#define Piece __global const uint*

// The piece that `group` works on.
Piece find_piece(TABLE, uint group) {
    Piece piece = table + pieces + PIECE * table[hints + group / HINTED];
    while (group >= piece[GROUPS_END]) piece += PIECE;
    return piece;
}
