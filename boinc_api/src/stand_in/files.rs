//! Reading and writing the slot's files as the client does.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use crate::names;

/// The client writes in text mode, so its lines end as the system's do.
pub(super) const NEWLINE: &str = if cfg!(windows) { "\r\n" } else { "\n" };

pub(super) fn read_text(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&crate::fs::read(path).ok()?).into_owned())
}

pub(super) fn write_init_data(slot: &Path, elements: &BTreeMap<String, String>) -> io::Result<()> {
    let lines: String = elements
        .iter()
        .map(|(name, value)| format!("<{name}>{value}</{name}>{NEWLINE}"))
        .collect();
    std::fs::write(
        slot.join(names::INIT_DATA),
        format!("<app_init_data>{NEWLINE}{lines}</app_init_data>{NEWLINE}"),
    )
}
