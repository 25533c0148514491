// Summing the channels of a filterbank.
//
// A block of time is cut into four quarters, and a word holds one sample from each. Any delay is
// then a whole number of words.

// Makes rows of `pitch` such words from rows of `row` bytes, each from its byte in `skipped` on.
KERNEL interleave(LAUNCH, __global const uchar* bytes, uint row, __global const uint* skipped,
                  uint quarter, __global uint* words, uint pitch) {
    uint item = begin(launch_counter, first_group) * GROUP + ITEM, channel = item / pitch;
    uint at = skipped[channel] + item % pitch, word = 0;
#pragma unroll
    for (uint k = 0; k < 4; k++) word |= (uint)bytes[channel * row + min(at + k * quarter, row - 1)] << 8 * k;
    words[item] = word;
}

// Adds up to 256 channels to `len` samples of each of `dms` series, which lie `pitch` apart from
// `start` on. For each channel and DM, `offsets` has the word that belongs to the first sample; its
// DMs are padded to a multiple of ITEM_DMS. With `is_first` the sums start from zero, and with
// `is_last` they are shifted by `shift` and centred to become samples.
//
// A work-item takes ITEM_WORDS words at ITEM_DMS DMs. Neighbouring DMs read nearly the same words,
// so the cache serves all but the first.
KERNEL dedisperse(LAUNCH, __global const uint* restrict words, __global const uint* restrict offsets,
                  uint quarter, uint channels, uint dms, __global uint* series, uint start,
                  uint pitch, uint len, uint is_first, uint is_last, uint shift) {
    uint group = begin(launch_counter, first_group), sets = CEIL_DIV(dms, ITEM_DMS);
    uint dm = group % sets * ITEM_DMS, first = group / sets * GROUP * ITEM_WORDS + ITEM;
    // The odd bytes add up in 16 bits each. Taking them from the sum of whole words leaves the even.
    uint whole[ITEM_DMS * ITEM_WORDS], odd[ITEM_DMS * ITEM_WORDS];
#pragma unroll
    for (uint i = 0; i < ITEM_DMS * ITEM_WORDS; i++) whole[i] = odd[i] = 0;
    words += first, offsets += dm;
#pragma unroll 1
    for (uint channel = 0; channel < channels; channel++, offsets += sets * ITEM_DMS) {
#pragma unroll
        for (uint i = 0; i < ITEM_DMS * ITEM_WORDS; i++) {
            uint word = (words + offsets[i / ITEM_WORDS])[i % ITEM_WORDS * GROUP];
            whole[i] += word;
            odd[i] += word >> 8 & 0x00FF00FF;
        }
    }

#pragma unroll
    for (uint i = 0; i < ITEM_DMS * ITEM_WORDS; i++) {
        uint own = dm + i / ITEM_WORDS, even = whole[i] - (odd[i] << 8);
#pragma unroll
        for (uint k = 0; k < 4; k++) {
            uint sample = first + i % ITEM_WORDS * GROUP + k * quarter;
            if (own < dms && sample < len) {
                __global uint* out = series + start + own * pitch + sample;
                uint sum = ((k % 2 ? odd[i] : even) >> k / 2 * 16 & 0xFFFF) + (is_first ? 0 : *out);
                *out = is_last ? (sum << shift) - (1 << 23) : sum;
            }
        }
    }
}
