//! The message channels in the memory shared with the client.

use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use crate::sys::{SEGMENT_BYTES, Segment};

/// How often the channels are looked at. Shared memory cannot wake a thread, so this bounds how long
/// a message waits.
pub(crate) const TICK: Duration = Duration::from_millis(25);

const CHANNEL_BYTES: usize = SEGMENT_BYTES / 8;

/// A one-way mailbox for one message: a "full" flag, and then text that ends with a NUL. A
/// variant's value is the channel's position in the segment. Positions 1 and 2 are left out,
/// because no client uses them.
#[derive(Clone, Copy)]
pub(crate) enum Channel {
    Control = 0,
    Graphics = 3,
    Heartbeat = 4,
    Status = 5,
    TrickleUp = 6,
    TrickleDown = 7,
}

impl Segment {
    /// A channel's "full" flag and its text.
    fn channel(&self, channel: Channel) -> (&AtomicU8, &[AtomicU8]) {
        let bytes = &self.bytes()[channel as usize * CHANNEL_BYTES..][..CHANNEL_BYTES];
        (&bytes[0], &bytes[1..])
    }

    /// Whether a message is waiting to be read.
    pub(crate) fn is_full(&self, channel: Channel) -> bool {
        self.channel(channel).0.load(Ordering::Acquire) != 0
    }

    /// Sends `message` and returns true, unless the last message has not been read yet.
    pub(crate) fn send(&self, channel: Channel, message: &str) -> bool {
        let (full, text) = self.channel(channel);
        if full.load(Ordering::Acquire) != 0 {
            return false;
        }
        for (cell, byte) in text
            .iter()
            .zip(message.bytes().take(text.len() - 1).chain([0]))
        {
            cell.store(byte, Ordering::Relaxed);
        }
        full.store(1, Ordering::Release);
        true
    }

    /// Takes the waiting message, if there is one.
    pub(crate) fn receive(&self, channel: Channel) -> Option<String> {
        let (full, text) = self.channel(channel);
        if full.load(Ordering::Acquire) == 0 {
            return None;
        }
        let bytes = text.iter().map(|cell| cell.load(Ordering::Relaxed));
        let message: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        full.store(0, Ordering::Release);
        Some(String::from_utf8_lossy(&message).into_owned())
    }
}
