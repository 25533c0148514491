//! A release of pulsefold, and the number that BOINC knows it by.

use std::fmt;

use pulsefold_core::Science;

/// A release's three numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release([u32; 3]);

impl Release {
    /// The release of this program.
    pub fn this() -> Release {
        let parts = [
            env!("CARGO_PKG_VERSION_MAJOR"),
            env!("CARGO_PKG_VERSION_MINOR"),
            env!("CARGO_PKG_VERSION_PATCH"),
        ];
        Release(parts.map(|part| part.parse().unwrap_or(0)))
    }

    /// Reads the likes of `0.2.0`.
    #[cfg_attr(not(unix), allow(dead_code, reason = "only a server needs it"))]
    pub fn parse(text: &str) -> Option<Release> {
        let parts = text.split('.').map(|part| part.parse::<u8>().ok());
        let parts: [u8; 3] = parts.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Release(parts.map(u32::from)))
    }

    /// The oldest release that can run `science`.
    #[cfg_attr(not(unix), allow(dead_code, reason = "only a server needs it"))]
    pub fn first_with(science: Science) -> Release {
        match science {
            Science::One => Release([0, 1, 0]),
            Science::Two => Release([0, 2, 0]),
        }
    }

    /// Its number as a BOINC app version. Release 1.2.3 is 10203, which BOINC shows as 102.03.
    pub fn number(self) -> u32 {
        self.0.iter().fold(0, |number, part| number * 100 + part)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(out, "{major}.{minor}.{patch}")
    }
}
