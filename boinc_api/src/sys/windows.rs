//! Windows.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, IntoRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU8;
use std::time::Duration;

use windows_sys::Win32::Foundation::{
    ERROR_INVALID_PARAMETER, ERROR_SHARING_VIOLATION, FILETIME, HANDLE, INVALID_HANDLE_VALUE,
    STILL_ACTIVE,
};
use windows_sys::Win32::Globalization::{CP_ACP, MultiByteToWideChar};
use windows_sys::Win32::Security;
use windows_sys::Win32::System::Console::{STD_ERROR_HANDLE, SetStdHandle};
use windows_sys::Win32::System::{Memory, Threading};

use super::{Presence, SEGMENT_BYTES, SegmentName};
use crate::retry::retry;

/// Turns the 0 of a failed system call into its error.
pub(crate) fn check(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// Takes ownership of a handle that a call returned, or gives the call's error if it is null.
///
/// # Safety
/// `handle` is null, or is open and has no other owner.
pub(crate) unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null()).into())?;
    // SAFETY: the handle is not null, and the caller promises that it is open and has no other
    // owner.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// `text` in UTF-16, ending with a NUL.
pub(crate) fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}

/// Memory that is shared with the client, or with a graphics application.
pub(crate) struct Segment {
    view: Memory::MEMORY_MAPPED_VIEW_ADDRESS,
    len: usize,
    _mapping: OwnedHandle,
}

// SAFETY: the view belongs to the process, not to a thread.
unsafe impl Send for Segment {}
// SAFETY: it is only ever accessed as atomics.
unsafe impl Sync for Segment {}

impl Segment {
    /// Attaches to the mapping that the client made.
    pub fn attach(slot: &Path, name: &SegmentName) -> io::Result<Segment> {
        Segment::open_named(slot, &format!("shm_{}", name.comm_obj_name), SEGMENT_BYTES)
    }

    /// Makes a mapping of `len` bytes that any account may open, since a graphics application runs as
    /// the volunteer. It is in the global name space if this account may put it there.
    pub fn create_named(_: &Path, name: &str, len: usize) -> io::Result<Segment> {
        let mut descriptor = Security::SECURITY_DESCRIPTOR::default();
        let open_to_all = Security::SECURITY_ATTRIBUTES {
            nLength: size_of::<Security::SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: (&raw mut descriptor).cast(),
            bInheritHandle: 0,
        };
        let create = |space: &str| {
            let (name, len) = (wide(&format!("{space}{name}")), len as u64);
            let descriptor = open_to_all.lpSecurityDescriptor;
            // SAFETY: the descriptor outlives the calls, the name ends with a NUL, and the handle is
            // new.
            unsafe {
                check(Security::InitializeSecurityDescriptor(descriptor, 1))?;
                check(Security::SetSecurityDescriptorDacl(
                    descriptor,
                    1,
                    std::ptr::null(),
                    0,
                ))?;
                own(Memory::CreateFileMappingW(
                    INVALID_HANDLE_VALUE,
                    &open_to_all,
                    Memory::PAGE_READWRITE,
                    (len >> 32) as u32,
                    len as u32,
                    name.as_ptr(),
                ))
            }
        };
        Segment::map(create("Global\\").or_else(|_| create(""))?, len)
    }

    /// Maps the first `len` bytes of a mapping. A service makes its own in the global name space.
    pub fn open_named(_: &Path, name: &str, len: usize) -> io::Result<Segment> {
        let open = |space: &str| {
            let name = wide(&format!("{space}{name}"));
            // SAFETY: the name ends with a NUL, and the handle is new.
            unsafe {
                own(Memory::OpenFileMappingW(
                    Memory::FILE_MAP_ALL_ACCESS,
                    0,
                    name.as_ptr(),
                ))
            }
        };
        Segment::map(open("Global\\").or_else(|_| open(""))?, len)
    }

    pub fn map(mapping: OwnedHandle, len: usize) -> io::Result<Segment> {
        // SAFETY: the handle is open. The call fails if the mapping is smaller than the size given.
        let view = unsafe {
            Memory::MapViewOfFile(
                mapping.as_raw_handle(),
                Memory::FILE_MAP_ALL_ACCESS,
                0,
                0,
                len,
            )
        };
        check((!view.Value.is_null()).into())?;
        Ok(Segment {
            view,
            len,
            _mapping: mapping,
        })
    }

    pub fn bytes(&self) -> &[AtomicU8] {
        // SAFETY: the view has this length and lasts as long as `self`.
        unsafe { std::slice::from_raw_parts(self.view.Value.cast(), self.len) }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: the view is ours, and no borrow of it outlives `self`.
        unsafe { Memory::UnmapViewOfFile(self.view) };
    }
}

/// The slot's lock, held until dropped: the file, open with no sharing.
pub(crate) struct Lock {
    path: PathBuf,
    file: Option<File>,
}

impl Lock {
    /// Takes the lock, or gives `None` if another process has it.
    pub fn try_take(path: &Path) -> io::Result<Option<Lock>> {
        let open = || match File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .share_mode(0)
            .open(path)
        {
            Err(error) if is(&error, ERROR_SHARING_VIOLATION) => Ok(None),
            outcome => outcome.map(Some),
        };
        Ok(retry(open)?.map(|file| Lock {
            path: path.to_owned(),
            file: Some(file),
        }))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.file = None;
        let _ = std::fs::remove_file(&self.path);
    }
}

fn is(error: &io::Error, code: u32) -> bool {
    error.raw_os_error() == Some(code as i32)
}

/// Asks whether the process `pid` exists.
pub(crate) fn presence(pid: u32) -> Presence {
    // SAFETY: takes no pointers, and the handle is new.
    let process = unsafe {
        own(Threading::OpenProcess(
            Threading::PROCESS_QUERY_LIMITED_INFORMATION,
            0,
            pid,
        ))
    };
    let mut code = 0;
    // A process that has ended can still be opened while anything holds a handle to it.
    let asked = process.and_then(|open| {
        // SAFETY: the handle is open, and `code` outlives the call.
        check(unsafe { Threading::GetExitCodeProcess(open.as_raw_handle(), &mut code) })
    });
    match asked {
        Ok(()) if code == STILL_ACTIVE as u32 => Presence::Present,
        Ok(()) => Presence::Absent,
        Err(error) if is(&error, ERROR_INVALID_PARAMETER) => Presence::Absent,
        Err(_) => Presence::Refused,
    }
}

/// User and system time of all this process's threads.
pub(crate) fn cpu_time() -> Duration {
    let [mut created, mut ended, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the four outlive the call.
    unsafe {
        Threading::GetProcessTimes(
            Threading::GetCurrentProcess(),
            &mut created,
            &mut ended,
            &mut kernel,
            &mut user,
        )
    };
    let ticks =
        |time: FILETIME| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
    Duration::from_nanos((ticks(kernel) + ticks(user)) * 100)
}

/// Appends standard error to `path`: Rust's, its children's, and the C run-time library's.
pub(crate) fn redirect_stderr(path: &Path) -> io::Result<()> {
    let file = retry(|| File::options().append(true).create(true).open(path))?;
    let for_c = file.try_clone()?.into_raw_handle();
    // SAFETY: the C library takes over a handle that nothing else owns.
    unsafe {
        let descriptor = libc::open_osfhandle(for_c as isize, libc::O_APPEND);
        if descriptor >= 0 && descriptor != 2 {
            libc::dup2(descriptor, 2);
            libc::close(descriptor);
        }
    }
    // SAFETY: the handle is never closed, so it is valid for the rest of the process.
    check(unsafe { SetStdHandle(STD_ERROR_HANDLE, file.into_raw_handle()) })
}

/// A path from one of the client's files. The client writes paths in the ANSI code page, whose text
/// is almost never valid UTF-8 by chance, so UTF-8 is tried first.
pub(crate) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let length = i32::try_from(bytes.len()).unwrap_or(i32::MAX);
    let mut utf16 = vec![0; bytes.len()];
    // SAFETY: both buffers hold at least `length` elements.
    let written = unsafe {
        MultiByteToWideChar(
            CP_ACP,
            0,
            bytes.as_ptr(),
            length,
            utf16.as_mut_ptr(),
            length,
        )
    };
    OsString::from_wide(&utf16[..written as usize]).into()
}

pub(crate) fn exit_now(code: u8) -> ! {
    // SAFETY: ends the process without unloading libraries, where a GPU driver can hang.
    unsafe { Threading::TerminateProcess(Threading::GetCurrentProcess(), code.into()) };
    std::process::exit(code.into())
}
