//! Linux, macOS and other Unix systems.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU8;
use std::time::Duration;

use super::{Presence, SEGMENT_BYTES, SegmentName};
use crate::names;

/// Turns the -1 of a failed system call into its error.
pub(crate) fn check(status: libc::c_int) -> io::Result<libc::c_int> {
    if status == -1 {
        Err(io::Error::last_os_error())
    } else {
        Ok(status)
    }
}

/// Memory that is shared with the client, or with a graphics application.
pub(crate) struct Segment {
    address: *mut libc::c_void,
    len: usize,
    system_v: bool,
}

// SAFETY: the mapping belongs to the process, not to a thread.
unsafe impl Send for Segment {}
// SAFETY: it is only ever accessed as atomics.
unsafe impl Sync for Segment {}

impl Segment {
    /// Attaches to the segment that the client made. It is never created or cleared here.
    pub fn attach(slot: &Path, name: &SegmentName) -> io::Result<Segment> {
        match name.shm_key {
            // Key 0 is IPC_PRIVATE, which would create a segment.
            #[cfg(not(target_os = "android"))]
            Some(key) if key != 0 => Segment::by_key(key, 0).map(|(segment, _)| segment),
            _ => Segment::open_named(slot, names::MMAP, SEGMENT_BYTES),
        }
    }

    /// Maps a new file of `len` bytes in the slot, or the one that an earlier run made.
    pub fn create_named(slot: &Path, name: &str, len: usize) -> io::Result<Segment> {
        let mut file = (File::options().append(true).create(true)).open(slot.join(name))?;
        // Under BOINC's sandbox, the graphics application shares only its group with the task.
        let _ = file.set_permissions(Permissions::from_mode(0o660));
        // The zeros are written, because a hole would crash the process if the disk were full later.
        let missing = (len as u64).saturating_sub(file.metadata()?.len());
        io::copy(&mut io::repeat(0).take(missing), &mut file)?;
        Segment::open_named(slot, name, len)
    }

    /// Maps the first `len` bytes of a file in the slot.
    pub fn open_named(slot: &Path, name: &str, len: usize) -> io::Result<Segment> {
        let file = File::options()
            .read(true)
            .write(true)
            .open(slot.join(name))?;
        if file.metadata()?.len() < len as u64 {
            return Err(io::Error::other(format!("{name} is too short")));
        }
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping, at an address of the system's choice, of a file that is long enough.
        let address = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                len,
                access,
                libc::MAP_SHARED,
                file.as_raw_fd(),
                0,
            )
        };
        Segment::checked(address, len, false)
    }

    /// Attaches to a System V segment, and also returns its identifier. `flags` are those of
    /// `shmget`. Android has no such memory.
    #[cfg(not(target_os = "android"))]
    pub fn by_key(key: i32, flags: libc::c_int) -> io::Result<(Segment, libc::c_int)> {
        // SAFETY: takes no pointers. It fails if the segment is smaller than the size given.
        let id = check(unsafe { libc::shmget(key as libc::key_t, SEGMENT_BYTES, flags) })?;
        // SAFETY: a new mapping, at an address of the system's choice.
        let address = unsafe { libc::shmat(id, std::ptr::null(), 0) };
        Ok((Segment::checked(address, SEGMENT_BYTES, true)?, id))
    }

    fn checked(address: *mut libc::c_void, len: usize, system_v: bool) -> io::Result<Segment> {
        match address == libc::MAP_FAILED {
            true => Err(io::Error::last_os_error()),
            false => Ok(Segment {
                address,
                len,
                system_v,
            }),
        }
    }

    pub fn bytes(&self) -> &[AtomicU8] {
        // SAFETY: the mapping has this length and lasts as long as `self`.
        unsafe { std::slice::from_raw_parts(self.address.cast(), self.len) }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and no borrow of it outlives `self`.
        unsafe {
            match self.system_v {
                #[cfg(not(target_os = "android"))]
                true => libc::shmdt(self.address),
                _ => libc::munmap(self.address, self.len),
            }
        };
    }
}

/// The slot's lock, held until dropped.
pub(crate) struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    /// Takes the lock, or gives `None` if another process has it.
    ///
    /// It is a record lock, as the C++ library's is; `flock`, which `File::lock` uses, would not
    /// exclude that one.
    pub fn try_take(path: &Path) -> io::Result<Option<Lock>> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o664)
            .open(path)?;
        // SAFETY: all zeroes is a valid `flock`, and means the whole file.
        let mut range: libc::flock = unsafe { std::mem::zeroed() };
        range.l_type = libc::F_WRLCK as _;
        // SAFETY: the descriptor is open, and `range` outlives the call.
        if let Err(error) = check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLK, &range) }) {
            match error.raw_os_error() {
                Some(libc::EACCES | libc::EAGAIN) => return Ok(None),
                // A file system without locks must not keep the task from running.
                Some(libc::ENOSYS | libc::ENOLCK | libc::EOPNOTSUPP) => {}
                _ => return Err(error),
            }
        }
        // The last holder may have removed the file since it was opened.
        let locked = file.metadata()?.ino();
        let current = std::fs::metadata(path).is_ok_and(|named| named.ino() == locked);
        Ok(current.then(|| Lock {
            path: path.to_owned(),
            _file: file,
        }))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Asks whether the process `pid` exists.
pub(crate) fn presence(pid: u32) -> Presence {
    let Ok(pid @ 1..) = libc::pid_t::try_from(pid) else {
        return Presence::Absent;
    };
    // SAFETY: signal 0 only checks; the pid is positive, so it names one process.
    match check(unsafe { libc::kill(pid, 0) }) {
        Ok(_) => Presence::Present,
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Presence::Absent,
        Err(_) => Presence::Refused,
    }
}

/// User and system time of all this process's threads.
pub(crate) fn cpu_time() -> Duration {
    // SAFETY: all zeroes is a valid `rusage`, which the call then fills.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let span = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    span(usage.ru_utime) + span(usage.ru_stime)
}

/// Does nothing, because on Unix the client has already redirected standard error.
pub(crate) fn redirect_stderr(_: &Path) -> io::Result<()> {
    Ok(())
}

pub(crate) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Ends the process without running exit handlers, in which a GPU driver can hang.
pub(crate) fn exit_now(code: u8) -> ! {
    // SAFETY: ends the process; nothing runs afterwards.
    unsafe { libc::_exit(code.into()) }
}
