// Guarding what the host reads back.

// Words under one checksum.
#define SEALED 4096

// Appends to the `len` words of `outbox` a checksum for each part of them, and then the ledger.
KERNEL seal(LAUNCH, __global uint* outbox, uint len) {
    __local ulong scratch[GROUP];
    uint part = begin(ledger, first_group);
    if (get_global_id(0) == get_global_size(0) - 1) outbox[len + CEIL_DIV(len, SEALED)] = ledger[0];
    ulong sum = 0;
    for (uint i = part * SEALED + ITEM; i < min(len, (part + 1) * SEALED); i += GROUP) {
        sum += (uint)digest(i, 0, outbox[i]);
    }
    sum = team_sum(scratch, GROUP, sum);
    if (ITEM == 0) outbox[len + part] = (uint)sum;
}
