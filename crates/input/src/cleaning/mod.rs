//! The record of what science 2 did to a filterbank. The report shows it, and a bright pulsar is
//! measured with its limited pulses put back. No task needs it.

mod bursts;
mod record;
mod restored;
mod stored;

pub use bursts::Burst;
pub(crate) use bursts::BurstList;
pub use record::{ChannelRecord, Cleaning, MaskMap};
pub use restored::RestoredChannels;
