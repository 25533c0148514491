//! Waiting for another program to let go of a file.

use std::io;
use std::time::{Duration, Instant};

/// How long a file may stay in use before the error is passed on.
const PATIENCE: Duration = Duration::from_secs(5);

/// Runs a file operation, again and again for up to five seconds while Windows says that the file
/// is in use. Elsewhere it runs once.
pub fn retry<T>(mut operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match operation() {
            Err(error) if is_held_open(&error) && start.elapsed() < PATIENCE => {
                std::thread::sleep((start.elapsed() / 4).max(Duration::from_millis(10)));
            }
            outcome => return outcome,
        }
    }
}

/// Whether the error may only mean that another program has the file open.
#[cfg(windows)]
fn is_held_open(error: &io::Error) -> bool {
    use windows_sys::Win32::Foundation::{
        ERROR_ACCESS_DENIED, ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION,
    };

    [
        ERROR_SHARING_VIOLATION,
        ERROR_LOCK_VIOLATION,
        ERROR_ACCESS_DENIED,
    ]
    .iter()
    .any(|&code| error.raw_os_error() == Some(code as i32))
}

/// On Unix an open file is in nobody's way.
#[cfg(unix)]
fn is_held_open(_: &io::Error) -> bool {
    false
}
