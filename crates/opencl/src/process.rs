//! Child processes that cannot outlive their parent, and what a child that loads a driver needs.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};

/// The variable that names a wrapper, with its arguments, through which every child is started.
/// It is meant for an emulator or a debugger.
const WRAPPER: &str = "PULSEFOLD_LAUNCHER";

/// The program that is started as a probe or a worker. Its `probe` command must call
/// [`probe`](crate::probe()).
#[derive(Clone, Debug)]
pub enum Launcher {
    /// The program that is running now.
    ThisProgram,
    /// Another program. A bare name is looked up in `PATH`.
    Program(PathBuf),
}

impl Launcher {
    /// A command that runs the program with no console window. Start it with [`spawn`].
    ///
    /// On Linux the child is killed when the *thread* that started it ends.
    pub fn command(&self) -> io::Result<Command> {
        let wrapper = std::env::var(WRAPPER).unwrap_or_default();
        let mut words = wrapper.split_whitespace();
        let program = match self {
            Launcher::ThisProgram => std::env::current_exe()?,
            Launcher::Program(path) => path.clone(),
        };
        let replaced = matches!(self, Launcher::ThisProgram) && !program.exists();
        let mut command = match words.next() {
            Some(first) => {
                let mut command = Command::new(first);
                command.args(words).arg(program);
                command
            }
            // An upgrade has replaced the file, but this link leads to the version that is running.
            None if replaced && cfg!(target_os = "linux") => Command::new("/proc/self/exe"),
            None => Command::new(program),
        };
        os::prepare(&mut command);
        Ok(command)
    }
}

/// Starts a child which the system kills when this process ends, where the system offers that.
/// macOS does not, so a child that runs for long must also watch for the end of its input.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    let child = command.spawn()?;
    os::adopt(&child);
    Ok(child)
}

/// Whether a child was ended from outside, as by its user or for want of memory, and did not crash.
/// Windows does not tell.
#[cfg_attr(windows, allow(unused_variables))]
pub fn was_killed(status: ExitStatus) -> bool {
    #[cfg(unix)]
    return matches!(
        std::os::unix::process::ExitStatusExt::signal(&status),
        Some(libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP)
    );
    #[cfg(windows)]
    return false;
}

/// Takes the standard output for the caller alone. Whatever else is printed there from now on, as
/// drivers like to do, goes to the standard error.
pub fn private_stdout() -> io::Result<File> {
    let private = os::duplicate_stdout()?;
    // SAFETY: both descriptors stay open; only what the second refers to changes.
    unsafe { libc::dup2(2, 1) };
    Ok(private)
}

/// Ends the process without running exit handlers, in which a driver can hang or crash.
pub fn exit_now(code: i32) -> ! {
    os::exit_now(code)
}

/// Seconds of processor time that this process has used, on all its threads.
pub fn cpu_seconds() -> f64 {
    os::cpu_seconds()
}

#[cfg(unix)]
mod os {
    use std::os::fd::AsFd;

    use super::*;

    #[cfg(target_os = "linux")]
    pub fn prepare(command: &mut Command) {
        use std::os::unix::process::CommandExt;

        let parent = std::process::id();
        // SAFETY: between fork and exec the closure makes only async-signal-safe system calls.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
                if libc::getppid() as u32 != parent {
                    libc::_exit(1);
                }
                Ok(())
            });
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn prepare(_: &mut Command) {}

    pub fn adopt(_: &Child) {}

    pub fn duplicate_stdout() -> io::Result<File> {
        Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
    }

    pub fn exit_now(code: i32) -> ! {
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(code) }
    }

    pub fn cpu_seconds() -> f64 {
        // SAFETY: all zeros is a valid `rusage`, and the call only writes to it.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 * 1e-6;
        seconds(usage.ru_utime) + seconds(usage.ru_stime)
    }
}

#[cfg(windows)]
mod os {
    use std::os::windows::io::{AsHandle, AsRawHandle};
    use std::os::windows::process::CommandExt;
    use std::sync::OnceLock;

    use windows_sys::Win32::Foundation::FILETIME;
    use windows_sys::Win32::System::Console::{STD_OUTPUT_HANDLE, SetStdHandle};
    use windows_sys::Win32::System::JobObjects::*;
    use windows_sys::Win32::System::Threading::{
        CREATE_NO_WINDOW, GetCurrentProcess, GetProcessTimes, TerminateProcess,
    };

    use super::*;

    pub fn prepare(command: &mut Command) {
        command.creation_flags(CREATE_NO_WINDOW);
    }

    /// Puts the child in a job whose only handle closes when this process ends.
    pub fn adopt(child: &Child) {
        static JOB: OnceLock<usize> = OnceLock::new();
        // SAFETY: all zeros is a valid set of limits, whose true size is passed. If the job cannot
        // be made, its null handle only makes the later calls fail.
        let job = *JOB.get_or_init(|| unsafe {
            let job = CreateJobObjectW(std::ptr::null(), std::ptr::null());
            let mut limits: JOBOBJECT_EXTENDED_LIMIT_INFORMATION = std::mem::zeroed();
            // The second flag keeps a crash from waiting on a dialog.
            limits.BasicLimitInformation.LimitFlags =
                JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
            SetInformationJobObject(
                job,
                JobObjectExtendedLimitInformation,
                (&raw const limits).cast(),
                size_of_val(&limits) as u32,
            );
            job as usize
        });
        // SAFETY: the job's handle is never closed, and `child` keeps its own open.
        unsafe { AssignProcessToJobObject(job as _, child.as_raw_handle()) };
    }

    pub fn duplicate_stdout() -> io::Result<File> {
        let private = io::stdout().as_handle().try_clone_to_owned()?;
        // A library that brings its own C runtime asks the system for the handle.
        // SAFETY: the handle of the standard error stays open for the life of the process.
        unsafe { SetStdHandle(STD_OUTPUT_HANDLE, io::stderr().as_raw_handle()) };
        Ok(private.into())
    }

    pub fn exit_now(code: i32) -> ! {
        // SAFETY: a process may always end itself.
        unsafe { TerminateProcess(GetCurrentProcess(), code as u32) };
        std::process::exit(code)
    }

    pub fn cpu_seconds() -> f64 {
        let zero = FILETIME {
            dwLowDateTime: 0,
            dwHighDateTime: 0,
        };
        let mut times = [zero; 4];
        let [start, end, kernel, user] = &mut times;
        // SAFETY: the four pointers are valid for writing.
        unsafe { GetProcessTimes(GetCurrentProcess(), start, end, kernel, user) };
        let ticks = |t: &FILETIME| u64::from(t.dwHighDateTime) << 32 | u64::from(t.dwLowDateTime);
        (ticks(kernel) + ticks(user)) as f64 * 1e-7
    }
}
