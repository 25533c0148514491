//! How science 2 prepares a filterbank: it finds the RFI itself, in the one pass that it makes.
//!
//! The stored samples are cut into blocks of about a second, and each block into 16 windows
//! (`sizes`). Jumps are undone (`parts`), and every channel is brought to a noise of 1 (`scale`,
//! `block`). Narrow-band RFI is masked
//! cell by cell (`cells`), and in the end channel by channel (`whole_channels`). What is too wide
//! for that shows in the mean over the band (`timeline`), either as a step (`steps`) or as a burst
//! (`limiter`), and is subtracted with each channel's own share of it (`finish`).

mod block;
mod cells;
mod finish;
mod limiter;
mod parts;
mod pass;
mod prepare;
mod recorder;
mod robust;
mod scale;
mod sizes;
mod steps;
mod summer;
mod timeline;
mod whole_channels;

pub use prepare::prepare;
