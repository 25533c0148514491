// Checking what the host uploads and reads back.

// Appends to the `len` words of `outbox` a checksum of each CHECKSUMMED of them, and then the
// launch counter.
KERNEL checksum(LAUNCH, __global uint* outbox, uint len) {
    __local ulong scratch[GROUP];
    uint part = begin(launch_counter, first_group);
    if (get_global_id(0) == get_global_size(0) - 1) {
        outbox[len + CEIL_DIV(len, CHECKSUMMED)] = launch_counter[0];
    }
    ulong sum = 0;
    for (uint i = part * CHECKSUMMED + ITEM; i < min(len, (part + 1) * CHECKSUMMED); i += GROUP) {
        sum += (uint)digest(i, 0, outbox[i]);
    }
    sum = team_sum(scratch, GROUP, sum);
    if (ITEM == 0) outbox[len + part] = (uint)sum;
}

uint total_of(__local ulong* scratch, __global const uint* words, uint first, uint end) {
    uint sum = 0;
    for (uint i = first + ITEM; i < end; i += GROUP) sum += words[i];
    return (uint)team_sum(scratch, GROUP, sum);
}

// Shortens a long upload to the sums of its parts, for `confirm`.
KERNEL add_up(LAUNCH, __global const uint* words, uint len, __global uint* sums) {
    __local ulong scratch[GROUP];
    uint part = begin(launch_counter, first_group);
    uint sum = total_of(scratch, words, part * CHECKSUMMED, min(len, (part + 1) * CHECKSUMMED));
    if (ITEM == 0) sums[part] = sum;
}

// Runs as one group. Unless the words add up to what the host sent, it spoils the launch counter,
// so that the next read-back fails without the host having to wait now.
KERNEL confirm(LAUNCH, __global const uint* words, uint len, uint expected) {
    __local ulong scratch[GROUP];
    begin(launch_counter, first_group);
    if (total_of(scratch, words, 0, len) != expected && ITEM == GROUP - 1) {
        launch_counter[0] += 0x9E3779B1u;
    }
}
