//! Creating the shared memory, which is the client's job.

use std::io;
use std::path::Path;

use crate::sys::{SEGMENT_BYTES, Segment};

/// The kind of shared memory that a [`StandIn`](super::StandIn) offers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Memory {
    /// A mapped file on Unix; a named mapping on Windows.
    #[default]
    Usual,
    /// On Unix, System V memory, as for an `app_info.xml` without `api_version`. On Windows, a
    /// mapping with a `Global\` name, as a service makes; that takes an administrator.
    Alternative,
}

/// Shared memory that the stand-in has made for one run.
pub(super) struct Created {
    pub segment: Segment,
    /// The element of `init_data.xml` that leads to it.
    pub element: (&'static str, String),
    #[cfg(all(unix, not(target_os = "android")))]
    system_v_id: Option<libc::c_int>,
}

/// A new number for each segment that this process makes.
#[cfg(not(target_os = "android"))]
fn serial() -> u32 {
    use std::sync::atomic::{AtomicU32, Ordering};

    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[cfg(unix)]
impl Created {
    pub fn new(slot: &Path, memory: Memory) -> io::Result<Created> {
        use std::io::Write;

        if memory == Memory::Usual {
            // The file is cleared in place and not truncated, because an earlier run may still have
            // it mapped.
            let path = slot.join(crate::names::MMAP);
            let mut file = std::fs::File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .open(&path)?;
            file.write_all(&[0; SEGMENT_BYTES])?;
            return Ok(Created {
                segment: Segment::open_named(slot, crate::names::MMAP, SEGMENT_BYTES)?,
                element: ("shm_key", "-1".into()),
                #[cfg(not(target_os = "android"))]
                system_v_id: None,
            });
        }
        Created::system_v()
    }

    #[cfg(target_os = "android")]
    fn system_v() -> io::Result<Created> {
        Err(io::ErrorKind::Unsupported.into())
    }

    #[cfg(not(target_os = "android"))]
    fn system_v() -> io::Result<Created> {
        loop {
            // The key is negative, as real keys can be, but never -1, which means that there is
            // none.
            let key =
                (1 << 31 | (std::process::id() << 8).wrapping_add(serial()) & !(1 << 30)) as i32;
            match Segment::by_key(key, libc::IPC_CREAT | libc::IPC_EXCL | 0o666) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => {
                    let (segment, id) = made?;
                    return Ok(Created {
                        segment,
                        element: ("shm_key", key.to_string()),
                        system_v_id: Some(id),
                    });
                }
            }
        }
    }
}

#[cfg(all(unix, not(target_os = "android")))]
impl Drop for Created {
    fn drop(&mut self) {
        if let Some(id) = self.system_v_id {
            // SAFETY: removal takes no buffer, and waits until everyone has detached.
            unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
        }
    }
}

#[cfg(windows)]
impl Created {
    pub fn new(_: &Path, memory: Memory) -> io::Result<Created> {
        use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
        use windows_sys::Win32::System::Memory::{CreateFileMappingW, PAGE_READWRITE};

        let object = format!("boinc_stand_in_{}_{}", std::process::id(), serial());
        let space = if memory == Memory::Usual {
            ""
        } else {
            "Global\\"
        };
        let name = crate::sys::wide(&format!("{space}shm_{object}"));
        let size = SEGMENT_BYTES as u32;
        // SAFETY: the name ends with a NUL, and the handle is new.
        let mapping = unsafe {
            crate::sys::own(CreateFileMappingW(
                INVALID_HANDLE_VALUE,
                std::ptr::null(),
                PAGE_READWRITE,
                0,
                size,
                name.as_ptr(),
            ))
        }?;
        Ok(Created {
            segment: Segment::map(mapping, SEGMENT_BYTES)?,
            element: ("comm_obj_name", object),
        })
    }
}
