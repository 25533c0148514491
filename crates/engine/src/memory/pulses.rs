//! The host memory of a search for single pulses.

use pulsefold_core::job::{PulseFilterbank, PulseInput, PulseSearch, Tier};
use pulsefold_core::plan::pulses::{Blocks, Delays};

/// The most engine threads on a device.
pub const DEVICE_PULSE_ENGINES: usize = 4;
/// The blocks of a series that an engine is given at a time.
pub const SERIES_BLOCKS: usize = 16;

const MIB: u64 = 1 << 20;
/// Bytes for each sample of a span that a thread is scanning.
const SCANNING: u64 = 10;
/// A device's queue stages a band of channels, or the cells that it reads back.
const STAGING: u64 = 64 * MIB;

/// The number of blocks or series that the CPU engine works on side by side. All `threads` share each.
pub fn pulse_engines(threads: usize) -> usize {
    threads.div_ceil(6).min(4)
}

/// The most bytes in large buffers while `search` runs on `threads` threads, or else on `gpus` GPUs.
pub fn searching(search: &PulseSearch, threads: usize, gpus: usize) -> u64 {
    // What an engine thread holds, on the CPU and on a device, and what each of its threads does.
    let (own, beside_device, scratch) = match &search.input {
        PulseInput::Filterbank(filterbank) => {
            let each = filterbank
                .tiers
                .iter()
                .map(|tier| of_tier(filterbank, tier));
            let (rows, scratch) =
                each.fold((0, 0), |all, one| (one.0.max(all.0), one.1.max(all.1)));
            (rows, STAGING, scratch)
        }
        PulseInput::Series(all) => {
            let longest = all.iter().map(|one| one.shape.nsamples).max().unwrap_or(0);
            let span = longest.min(Blocks::longest(1)) as u64 + (10 << 10);
            let own = 4 * (longest as u64 + SERIES_BLOCKS as u64 * span);
            (own, own + STAGING, SCANNING * span)
        }
    };
    match gpus as u64 {
        0 => pulse_engines(threads) as u64 * (own + threads as u64 * scratch),
        // Two engine threads may be auditing at once.
        gpus => gpus * (DEVICE_PULSE_ENGINES as u64 * beside_device + 2 * (own + scratch)),
    }
}

/// The most bytes while detections are made into events, on `threads` threads.
pub fn sifting(search: &PulseSearch, threads: usize) -> u64 {
    let each = match &search.input {
        PulseInput::Filterbank(filterbank) => 4096 * filterbank.freqs.len() as u64 + 8 * MIB,
        PulseInput::Series(all) => {
            let longest = all.iter().map(|one| one.shape.nsamples).max().unwrap_or(0);
            return 4 * longest as u64 + 64 * MIB;
        }
    };
    threads as u64 * each + 64 * MIB
}

/// The bytes in a block of `tier` with its delays, and those in which a thread searches one group.
fn of_tier(filterbank: &PulseFilterbank, tier: &Tier) -> (u64, u64) {
    let span = Blocks::of_tier(filterbank, tier).scan.span() as u64;
    let spread = (tier.dms[tier.dms.len() - 1] - tier.dms[0]) * filterbank.sweep();
    let (channels, groups) = (filterbank.freqs.len(), tier.dms.len().div_ceil(tier.group));
    let row = span + spread as u64 / tier.factor as u64 + 256 + 16 * groups as u64;
    let subbands = channels.div_ceil(Delays::subband_of(channels)) as u64;
    let scratch = span * (2 * subbands + 4 * tier.group as u64 + SCANNING);
    (channels as u64 * row, scratch + 4 * MIB)
}
