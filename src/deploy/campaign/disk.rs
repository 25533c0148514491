//! Whether the server's disk has room for another beam.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::DecimalBytes;

use super::beam::Beam;
use super::folder::Campaign;

/// What stays free for uploads, merges and the database: this, or a tenth of a smaller disk.
const RESERVE: u64 = 10_000_000_000;

/// Fails with the reason if `beam` does not fit while other beams hold `held` bytes, and once
/// `freed` bytes more are free than now.
pub fn check_room(campaign: &Campaign, beam: &Beam, held: u64, freed: u64) -> Result<()> {
    let (bytes, needs) = (beam.size.bytes, DecimalBytes(beam.size.bytes));
    if let Some(limit) = campaign.settings.max_disk {
        let allowed = DecimalBytes(limit);
        ensure!(
            held + bytes <= limit,
            "it needs {needs}, and --max-disk allows {allowed}"
        );
    }
    ensure!(
        bytes <= spare(campaign)? + freed,
        "it needs {needs}, and the disk has too little free beyond its reserve"
    );
    Ok(())
}

/// The free bytes beyond the reserve.
pub fn spare(campaign: &Campaign) -> Result<u64> {
    let (free, total) = space(&campaign.path("")).context("cannot measure the free disk")?;
    Ok(free.saturating_sub(RESERVE.min(total / 10)))
}

/// The bytes that an ordinary user can still write on the disk of `path`, and its size.
#[allow(
    clippy::useless_conversion,
    reason = "the fields' types differ between systems"
)]
fn space(path: &Path) -> std::io::Result<(u64, u64)> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let mut disk = MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: the path ends in a NUL, and `disk` has room for the answer.
    if unsafe { libc::statvfs(path.as_ptr(), disk.as_mut_ptr()) } != 0 {
        return Err(std::io::Error::last_os_error());
    }
    // SAFETY: the call succeeded, so it has filled `disk`.
    let disk = unsafe { disk.assume_init() };
    let bytes = |blocks: u64| blocks.saturating_mul(u64::from(disk.f_frsize));
    Ok((bytes(disk.f_bavail.into()), bytes(disk.f_blocks.into())))
}
