//! What the volunteer is told to do, in the words that suit this operating system.

use std::io::{self, ErrorKind};

/// How to get the rights to BOINC's folders. It is added to the end of a message.
pub const ACCESS_HINT: &str = if cfg!(windows) {
    " (if access is the trouble, use a terminal opened with \"Run as administrator\")"
} else {
    " (if BOINC runs as a service, use sudo)"
};

/// How to restart the client, so that it reads the new files.
pub const RESTART: &str = if cfg!(target_os = "linux") {
    "restart BOINC (as a service: sudo systemctl restart boinc-client)"
} else {
    "exit BOINC Manager with \"Stop running tasks\" ticked, and start it again"
};

/// Adds advice on getting the rights to an error that comes from a lack of them.
pub fn with_access_hint(error: anyhow::Error) -> anyhow::Error {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    match causes.any(|cause| cause.kind() == ErrorKind::PermissionDenied) {
        true => anyhow::anyhow!("{error:#}{ACCESS_HINT}"),
        false => error,
    }
}
