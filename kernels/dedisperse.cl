// Summing the channels of a filterbank.

// A work-item makes four neighbouring samples, from one word of each channel, at ITEM_DMS DMs.
// Neighbouring DMs read nearly the same words, so the cache serves all but the first.

// Adds `channels` channels to `len` samples of each of `dms` series, which lie `pitch` apart from
// `start` on. For each channel and DM, `offsets` has the byte of `bytes` that belongs to the first
// sample; its DMs are padded to a multiple of ITEM_DMS. With `is_first` the sums start from zero,
// and with `is_last` they are shifted by `shift` and centred to become samples.
KERNEL dedisperse(LAUNCH, __global const uint* bytes, __global const uint* offsets, uint channels,
                  uint dms, __global uint* series, uint start, uint pitch, uint len, uint is_first,
                  uint is_last, uint shift) {
    uint group = begin(launch_counter, first_group), sets = CEIL_DIV(dms, ITEM_DMS);
    uint dm = group % sets * ITEM_DMS, word = group / sets * GROUP + ITEM;
    if (4 * word >= len) return;
    uint sums[ITEM_DMS][4];
#pragma unroll
    for (uint d = 0; d < ITEM_DMS; d++) sums[d][0] = sums[d][1] = sums[d][2] = sums[d][3] = 0;

    // Two 16-bit sums share a word, and each can take 256 channels.
    for (uint first = 0; first < channels; first += 256) {
        uint even[ITEM_DMS], odd[ITEM_DMS];
#pragma unroll
        for (uint d = 0; d < ITEM_DMS; d++) even[d] = odd[d] = 0;
        for (uint channel = first; channel < min(channels, first + 256); channel++) {
#pragma unroll
            for (uint d = 0; d < ITEM_DMS; d++) {
                uint offset = offsets[channel * sets * ITEM_DMS + dm + d];
                __global const uint* at = bytes + offset / 4 + word;
                uint four = (uint)(((ulong)at[1] << 32 | at[0]) >> offset % 4 * 8);
                even[d] += four & 0x00FF00FF;
                odd[d] += four >> 8 & 0x00FF00FF;
            }
        }
#pragma unroll
        for (uint d = 0; d < ITEM_DMS; d++) {
            sums[d][0] += even[d] & 0xFFFF, sums[d][2] += even[d] >> 16;
            sums[d][1] += odd[d] & 0xFFFF, sums[d][3] += odd[d] >> 16;
        }
    }

#pragma unroll
    for (uint i = 0; i < 4 * ITEM_DMS; i++) {
        uint d = i / 4, sample = 4 * word + i % 4;
        if (dm + d < dms && sample < len) {
            __global uint* out = series + start + (dm + d) * pitch + sample;
            uint sum = sums[d][i % 4] + (is_first ? 0 : *out);
            *out = is_last ? (sum << shift) - (1 << 23) : sum;
        }
    }
}
