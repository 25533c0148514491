//! What is remembered about a device from one run to the next.

use std::path::Path;

use crate::cache::{Entry, Store, name_for};
use crate::inventory::DeviceId;

/// Short notes on one model of device under one driver, kept in the cache. Reading them does not
/// load OpenCL.
#[derive(Clone, Debug)]
pub struct Profile {
    store: Store,
    device: String,
}

impl Profile {
    /// The profile of `device`. Without a `cache_dir` it remembers nothing.
    pub fn of(cache_dir: Option<&Path>, device: &DeviceId) -> Profile {
        Profile {
            store: Store::profiles(cache_dir),
            device: device.fingerprint(),
        }
    }

    /// The note that was last stored under `key`, in this run or an earlier one.
    pub fn recall(&self, key: &str) -> Option<String> {
        match self.store.get(&name_for(&[&self.device, key])) {
            Entry::Whole(bytes) => String::from_utf8(bytes).ok(),
            Entry::Missing | Entry::Damaged => None,
        }
    }

    /// Stores a note. A failure to write it is ignored.
    pub fn remember(&self, key: &str, value: &str) {
        self.store
            .put(&name_for(&[&self.device, key]), value.as_bytes());
    }
}
