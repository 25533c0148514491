//! The turn on the devices, which the searches of a survey take one after another.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use crate::runner::{Halt, Host};

/// Waits until no other search holds the lock on the file `path`. The turn lasts as long as the file
/// that is returned. Where there are no locks, the searches only share the devices.
pub fn wait_for(path: &Path, host: &mut dyn Host) -> Result<Option<File>, Halt> {
    let Ok(file) = File::create(path) else {
        return Ok(None);
    };
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        if host.request().stops() {
            return Err(Halt::Asked);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(Some(file))
}
