//! What is remembered about a device from one run to the next.

use std::path::Path;

use crate::cache::{Entry, Store, name_for};
use crate::inventory::DeviceId;

/// Short notes on one device under one driver. Reading them does not load OpenCL.
#[derive(Clone, Debug)]
pub struct Profile {
    store: Store,
    device: String,
}

impl Profile {
    pub fn of(cache_dir: Option<&Path>, device: &DeviceId) -> Profile {
        Profile {
            store: Store::profiles(cache_dir),
            device: device.fingerprint(),
        }
    }

    pub fn recall(&self, key: &str) -> Option<String> {
        match self.store.get(&name_for(&[&self.device, key])) {
            Entry::Whole(bytes) => String::from_utf8(bytes).ok(),
            Entry::Missing | Entry::Damaged => None,
        }
    }

    pub fn remember(&self, key: &str, value: &str) {
        self.store
            .put(&name_for(&[&self.device, key]), value.as_bytes());
    }
}
