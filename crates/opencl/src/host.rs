//! What the operating system knows about access to GPUs.

use std::path::PathBuf;

use crate::problem::Problem;

/// Whether a monitor may be attached. Only Linux can tell that none is.
pub fn may_have_display() -> bool {
    let connected = |entry: &PathBuf| {
        std::fs::read_to_string(entry.join("status")).is_ok_and(|text| text.trim() == "connected")
    };
    !cfg!(target_os = "linux") || entries("/sys/class/drm").iter().any(connected)
}

/// The sorted paths in a folder, or none if it cannot be read.
fn entries(folder: impl AsRef<std::path::Path>) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The processor time of the calling thread in seconds, on systems that count it finely enough.
pub fn thread_seconds() -> Option<f64> {
    #[cfg(unix)]
    {
        let mut time = libc::timespec {
            tv_sec: 0,
            tv_nsec: 0,
        };
        // SAFETY: the call only writes to `time`.
        if unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) } == 0 {
            return Some(time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9);
        }
    }
    None
}

/// Keeps Windows from waiting for a click when a driver crashes or lacks a library.
pub fn no_error_dialogs() {
    #[cfg(windows)]
    // SAFETY: the call only sets flags of this process.
    unsafe {
        use windows_sys::Win32::System::Diagnostics::Debug::*;
        SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX | SEM_NOOPENFILEERRORBOX);
    }
}

/// Reasons why this process may not see GPUs that the computer has.
#[cfg(windows)]
pub fn obstacles() -> Vec<Problem> {
    use windows_sys::Win32::System::RemoteDesktop::ProcessIdToSessionId;
    use windows_sys::Win32::UI::WindowsAndMessaging::{GetSystemMetrics, SM_REMOTESESSION};
    let mut session = 1;
    // SAFETY: the first call writes one number, and the second takes no pointer.
    let remote = unsafe {
        ProcessIdToSessionId(std::process::id(), &mut session);
        GetSystemMetrics(SM_REMOTESESSION) != 0
    };
    let found = [
        (session == 0).then(Problem::service_session),
        remote.then(Problem::remote_desktop),
    ];
    found.into_iter().flatten().collect()
}

/// Reasons why this process may not see GPUs that the computer has.
#[cfg(unix)]
pub fn obstacles() -> Vec<Problem> {
    unix::obstacles("/dev".as_ref(), "/sys".as_ref(), unix::may_open)
}

#[cfg(unix)]
mod unix {
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;

    use super::*;

    /// Whether this process may read and write a device node. The node is not opened, since that
    /// can wake the card or block.
    pub fn may_open(node: &Path) -> bool {
        let Ok(path) = std::ffi::CString::new(node.as_os_str().as_bytes()) else {
            return false;
        };
        // SAFETY: the path ends with a NUL.
        unsafe { libc::access(path.as_ptr(), libc::R_OK | libc::W_OK) == 0 }
    }

    /// Compares the GPU drivers that `sys` shows with the device nodes in `dev`, and reports nodes
    /// that are missing or may not be opened.
    pub fn obstacles(dev: &Path, sys: &Path, may_open: fn(&Path) -> bool) -> Vec<Problem> {
        let name = |path: &Path| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let is_render = |path: &PathBuf| name(path).starts_with("renderD");
        let is_card = |name: &str| {
            name.strip_prefix("nvidia")
                .is_some_and(|n| n.parse::<u32>().is_ok())
        };
        let is_compute = |path: &PathBuf| {
            ["kfd", "nvidiactl", "nvidia-uvm"].contains(&&*name(path)) || is_card(&name(path))
        };
        let mut nodes: Vec<_> = entries(dev).into_iter().filter(is_compute).collect();
        nodes.extend(entries(dev.join("dri")).into_iter().filter(is_render));
        let mut problems = Vec::new();
        let nvidia = sys.join("module/nvidia").exists();
        if nodes.is_empty() && (nvidia || entries(sys.join("class/drm")).iter().any(is_render)) {
            problems.push(Problem::hidden_nodes());
        } else if nvidia && !dev.join("nvidia-uvm").exists() {
            problems.push(Problem::no_uvm_node());
        }
        nodes.retain(|node| !may_open(node));
        if !nodes.is_empty() {
            let owner = |node: &PathBuf| Some(name_in("/etc/group", node.metadata().ok()?.gid()));
            let mut owners: Vec<_> = nodes.iter().filter_map(owner).collect();
            owners.sort();
            owners.dedup();
            let nodes: Vec<_> = nodes
                .iter()
                .map(|node| node.display().to_string())
                .collect();
            let (user, groups) = identity();
            problems.push(Problem::denied_nodes(&user, &groups, &nodes, &owners));
        }
        problems
    }

    /// This process's user and groups.
    fn identity() -> (String, Vec<String>) {
        let mut ids = [0; 256];
        // SAFETY: the list's true length is given; the other calls take no pointer.
        let (user, group, count) = unsafe {
            (
                libc::getuid(),
                libc::getgid(),
                libc::getgroups(ids.len() as i32, ids.as_mut_ptr()),
            )
        };
        let others = ids
            .into_iter()
            .take(count.max(0) as usize)
            .filter(|&id| id != group);
        let groups = [group]
            .into_iter()
            .chain(others)
            .map(|id| name_in("/etc/group", id));
        (name_in("/etc/passwd", user), groups.collect())
    }

    /// The name of a user or group in `/etc/passwd` or `/etc/group`, or else its number.
    fn name_in(file: &str, id: u32) -> String {
        let (text, id) = (
            std::fs::read_to_string(file).unwrap_or_default(),
            id.to_string(),
        );
        let line = text
            .lines()
            .find(|line| line.split(':').nth(2) == Some(&id));
        line.and_then(|line| line.split(':').next())
            .map_or(id.clone(), str::to_owned)
    }

    #[test]
    fn hidden_missing_and_forbidden_nodes_are_told_apart() {
        let root = tempfile::tempdir().unwrap();
        let (dev, sys) = (root.path().join("dev"), root.path().join("sys"));
        let make = |path: &str| std::fs::create_dir_all(root.path().join(path)).unwrap();
        assert_eq!(obstacles(&dev, &sys, |_| true), []);
        make("sys/module/nvidia");
        assert_eq!(obstacles(&dev, &sys, |_| true), [Problem::hidden_nodes()]);
        make("dev/nvidia0");
        assert_eq!(obstacles(&dev, &sys, |_| true), [Problem::no_uvm_node()]);
        make("dev/nvidia-uvm");
        make("dev/dri/renderD128");
        assert_eq!(obstacles(&dev, &sys, |_| true), []);
        let [denied] = &obstacles(&dev, &sys, |node| !node.ends_with("renderD128"))[..] else {
            panic!()
        };
        assert!(denied.cause.contains("renderD128") && !denied.cause.contains("nvidia0"));
    }
}
