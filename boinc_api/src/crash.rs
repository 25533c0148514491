//! A report in the log when the program crashes. A panic needs none, since Rust prints its own.
//!
//! The heap may be what is broken, so nothing here allocates or takes a lock.

use std::fmt::Write;
use std::sync::Once;

/// The most stack frames in a report.
#[allow(dead_code, reason = "some C libraries cannot walk the stack")]
const FRAMES: usize = 48;

/// From now on, a crash of this process is reported on the standard error.
pub(crate) fn report_crashes() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(os::install);
}

/// Writes straight to the standard error's descriptor.
struct Log;

impl Write for Log {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        // SAFETY: the pointer and the length are those of `text`.
        unsafe { libc::write(2, text.as_ptr().cast(), text.len() as _) };
        Ok(())
    }
}

#[cfg(unix)]
mod os {
    use std::ffi::{c_int, c_void};
    use std::sync::OnceLock;

    use super::*;

    const SIGNALS: [(c_int, &str); 6] = [
        (libc::SIGSEGV, "SIGSEGV, an invalid address"),
        (libc::SIGBUS, "SIGBUS, a bus error"),
        (libc::SIGILL, "SIGILL, an illegal instruction"),
        (libc::SIGFPE, "SIGFPE, an arithmetic error"),
        (libc::SIGABRT, "SIGABRT, an abort"),
        (libc::SIGSYS, "SIGSYS, a forbidden system call"),
    ];
    /// What each of those signals did before.
    static EARLIER: [OnceLock<libc::sigaction>; 6] = [const { OnceLock::new() }; 6];

    pub fn install() {
        // The first walk of the stack loads a library, which could not be done in a handler.
        walk_stack(false);
        for ((signal, _), earlier) in SIGNALS.iter().zip(&EARLIER) {
            // SAFETY: all zeros is a valid action, and `handle` has the form that SA_SIGINFO asks for.
            unsafe {
                let [mut ours, mut old]: [libc::sigaction; 2] = std::mem::zeroed();
                ours.sa_sigaction = handle as extern "C" fn(_, _, _) as usize;
                ours.sa_flags = (libc::SA_SIGINFO | libc::SA_ONSTACK) as _;
                libc::sigaction(*signal, &ours, &mut old);
                let _ = earlier.set(old);
            }
        }
    }

    extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        let at = SIGNALS
            .iter()
            .position(|known| known.0 == signal)
            .unwrap_or(0);
        // SAFETY: the system passes a valid `info`.
        let (code, address) = unsafe { ((*info).si_code, (*info).si_addr()) };
        // A fault strikes again when this returns, and then reaches the earlier handler. One of those
        // is Rust's, which recognises a stack overflow. Any other signal has to be raised again.
        let is_fault = code > 0 && ![libc::SIGABRT, libc::SIGSYS].contains(&signal);
        let is_rusts = [libc::SIGSEGV, libc::SIGBUS].contains(&signal);
        let _ = match is_fault {
            true => writeln!(
                Log,
                "\nthe program crashed: {}, at {address:p}",
                SIGNALS[at].1
            ),
            false => writeln!(Log, "\nthe program crashed: {}", SIGNALS[at].1),
        };
        // SAFETY: these calls are async-signal-safe, and each action is one that the system gave.
        unsafe {
            // All are put back, since this small stack has no room for a second report.
            for ((other, _), earlier) in SIGNALS.iter().zip(&EARLIER) {
                match earlier.get().filter(|_| is_fault || !is_rusts) {
                    Some(earlier) => _ = libc::sigaction(*other, earlier, std::ptr::null_mut()),
                    None => _ = libc::signal(*other, libc::SIG_DFL),
                }
            }
            walk_stack(true);
            if !is_fault {
                libc::raise(signal);
            }
        }
    }

    /// Finds the return addresses on this thread's stack, and prints each with its file.
    #[cfg(any(all(target_os = "linux", target_env = "gnu"), target_os = "macos"))]
    fn walk_stack(is_printed: bool) {
        unsafe extern "C" {
            fn backtrace(frames: *mut *mut c_void, room: c_int) -> c_int;
            fn backtrace_symbols_fd(frames: *const *mut c_void, count: c_int, descriptor: c_int);
        }
        let mut frames = [std::ptr::null_mut(); FRAMES];
        // SAFETY: the first call fills `count` places of the array, and the second reads as many.
        unsafe {
            let count = backtrace(frames.as_mut_ptr(), FRAMES as c_int);
            backtrace_symbols_fd(frames.as_ptr(), if is_printed { count } else { 0 }, 2);
        }
    }

    #[cfg(not(any(all(target_os = "linux", target_env = "gnu"), target_os = "macos")))]
    fn walk_stack(_: bool) {}
}

#[cfg(windows)]
mod os {
    use std::ffi::c_void;
    use std::sync::OnceLock;

    use windows_sys::Win32::System::Diagnostics::Debug::{
        EXCEPTION_CONTINUE_EXECUTION, EXCEPTION_EXECUTE_HANDLER, EXCEPTION_POINTERS,
        LPTOP_LEVEL_EXCEPTION_FILTER, RtlCaptureStackBackTrace, SetUnhandledExceptionFilter,
    };
    use windows_sys::Win32::System::LibraryLoader::{
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
        GetModuleFileNameW, GetModuleHandleExW,
    };

    use super::*;

    static EARLIER: OnceLock<LPTOP_LEVEL_EXCEPTION_FILTER> = OnceLock::new();

    pub fn install() {
        // SAFETY: `filter` has the form that the call asks for.
        let _ = EARLIER.set(unsafe { SetUnhandledExceptionFilter(Some(filter)) });
    }

    unsafe extern "system" fn filter(exception: *const EXCEPTION_POINTERS) -> i32 {
        // SAFETY: the system passes valid pointers.
        let record = unsafe { &*(*exception).ExceptionRecord };
        let name = match record.ExceptionCode as u32 {
            0xc000_0005 => "an invalid address",
            0xc000_001d => "an illegal instruction",
            0xc000_0094 => "a division by zero",
            0xc000_00fd => "a stack overflow",
            _ => "an exception",
        };
        let _ = writeln!(
            Log,
            "\nthe program crashed: {:#x}, {name}",
            record.ExceptionCode
        );
        let mut frames = [record.ExceptionAddress; FRAMES];
        let (room, rest) = (FRAMES as u32 - 1, frames[1..].as_mut_ptr());
        // SAFETY: there is room for that many frames.
        let count = unsafe { RtlCaptureStackBackTrace(0, room, rest, std::ptr::null_mut()) };
        frames[..=count.into()]
            .iter()
            .for_each(|frame| print_frame(*frame));
        if let Some(Some(earlier)) = EARLIER.get() {
            // SAFETY: it was this process's filter, and gets what the system would have given it.
            if unsafe { earlier(exception) } == EXCEPTION_CONTINUE_EXECUTION {
                return EXCEPTION_CONTINUE_EXECUTION;
            }
        }
        // This ends the process with the exception's code, and shows the volunteer no dialog.
        EXCEPTION_EXECUTE_HANDLER
    }

    /// Prints an address as its file's name and its offset there.
    fn print_frame(address: *mut c_void) {
        let flags =
            GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
        let (mut module, mut path) = (std::ptr::null_mut(), [0; 260]);
        // SAFETY: with these flags the address is not read, and the path's true room is given.
        let length = unsafe {
            match GetModuleHandleExW(flags, address.cast(), &mut module) {
                0 => 0,
                _ => GetModuleFileNameW(module, path.as_mut_ptr(), path.len() as u32),
            }
        };
        let name = path[..length as usize]
            .rsplit(|unit| *unit == u16::from(b'\\'))
            .next();
        for letter in char::decode_utf16(name.unwrap_or_default().iter().copied()).flatten() {
            let _ = Log.write_char(letter);
        }
        // An address that is in no file is printed whole.
        let base = if length > 0 { module.addr() } else { 0 };
        let _ = writeln!(Log, "(+{:#x})", address.addr().wrapping_sub(base));
    }
}
