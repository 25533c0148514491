//! Debian's BOINC client in a scratch folder, attached to a project server on loopback.
//!
//! A test program that has `mod common` takes this with
//! `#[path = "../real_client/harness/mod.rs"] mod harness;`.
//!
//! ```ignore
//! let Some(project) = Project::start() else { return };
//! let mut client = project.client();
//! client.install(&App::new("pulsefold", common::PROGRAM));
//! client.send(Work::pulsefold("first", &task_folder));
//! client.start();
//! let result = client.report("first").ok().output("result");
//! ```
#![allow(
    dead_code,
    unused_imports,
    reason = "each test program uses its own part"
)]

mod client;
mod isolation;
mod project;

use std::time::{Duration, Instant};

pub use client::{App, Client};
pub use project::{Project, Report, Work};

/// Long enough for a machine that is heavily loaded.
const PATIENCE: Duration = Duration::from_secs(300);

/// What `look` finds, or `None` once patience has run out.
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = look();
        if found.is_some() || start.elapsed() > PATIENCE {
            return found;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Whether this process may act as other users. If not, the test is skipped.
pub fn is_root() -> bool {
    // SAFETY: takes no arguments and cannot fail.
    let root = unsafe { libc::geteuid() } == 0;
    if !root {
        crate::common::skip("root, to act as other users");
    }
    root
}

/// An account's uid and gid.
pub fn account(name: &str) -> (u32, u32) {
    let id = |flag| {
        let ran = crate::common::Ran::from(std::process::Command::new("id").args([flag, name]));
        ran.ok().stdout.trim().parse().unwrap()
    };
    (id("-u"), id("-g"))
}
