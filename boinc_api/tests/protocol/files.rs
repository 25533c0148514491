//! Links, atomic writes and priority.

use std::path::Path;

use boinc_api::{Priority, fs};

use crate::{Served, client};

#[test]
fn links_resolve_and_data_stands_for_itself() {
    let folder = tempfile::tempdir().unwrap();
    let name = folder.path().join("name");
    let resolved = |bytes: &[u8]| {
        std::fs::write(&name, bytes).unwrap();
        fs::resolve_link(&name)
            .unwrap()
            .strip_prefix(folder.path())
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        resolved(b"<soft_link>../../p/a</soft_link>\n"),
        Path::new("../../p/a")
    );
    assert_eq!(
        resolved(b"<soft_link> p/R&amp;D caf&#195;&#169; </soft_link>\r\n"),
        Path::new("p/R&D café")
    );
    let late = [&[b' '; 511][..], b"<soft_link>a</soft_link>"].concat();
    for data in [
        &b""[..],
        b"\xff\0<soft_link>a<",
        b"x\n<soft_link>a<",
        b"<soft_link>cut",
        b"<soft_link></",
        &late,
    ] {
        assert_eq!(resolved(data), Path::new("name"), "{data:?}");
    }
    assert_eq!(fs::resolve_link(folder.path()).unwrap(), folder.path());
}

#[cfg(unix)]
#[test]
fn the_target_of_a_symbolic_link_is_data() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("data"), "<soft_link>a</soft_link>\n").unwrap();
    let link = folder.path().join("link");
    std::os::unix::fs::symlink("data", &link).unwrap();
    assert_eq!(fs::resolve_link(&link).unwrap(), folder.path().join("data"));
}

#[cfg(unix)]
#[test]
fn writing_through_a_symbolic_link_reaches_its_target() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("target", folder.path().join("out")).unwrap();
    let task = boinc_api::Options::new()
        .slot(folder.path())
        .start()
        .unwrap();
    fs::write_atomic(task.resolve("out").unwrap(), "found").unwrap();
    assert_eq!(fs::read(folder.path().join("target")).unwrap(), b"found");
}

#[test]
fn outputs_and_the_project_directory_are_found_from_the_slot() {
    let (_folder, mut client) = client();
    let output = client.output("a&b").unwrap();
    let served = Served::by(client.set("project_dir", "/out/of/reach/projects/stand_in"));
    fs::write_atomic(served.task.resolve("a&b").unwrap(), "found").unwrap();
    assert_eq!(fs::read(&output).unwrap(), b"found");
    assert!(
        served
            .task
            .project_dir()
            .unwrap()
            .join(output.file_name().unwrap())
            .exists()
    );
}

#[test]
fn a_failed_write_keeps_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    fs::write_atomic(&path, "old").unwrap();
    std::fs::create_dir(folder.path().join("state.part")).unwrap();
    let error = fs::write_atomic(&path, "new").unwrap_err();
    assert_eq!(
        error.to_string(),
        format!("cannot write {}", path.display())
    );
    assert_eq!(fs::read(&path).unwrap(), b"old");
}

#[cfg(windows)]
#[test]
fn a_rename_outwaits_a_scanner() {
    use std::os::windows::fs::OpenOptionsExt;

    let folder = tempfile::tempdir().unwrap();
    let [from, to] = ["from", "to"].map(|name| folder.path().join(name));
    std::fs::write(&from, "new").unwrap();
    let scanner = std::fs::File::options()
        .read(true)
        .share_mode(0)
        .open(&from)
        .unwrap();
    assert!(std::fs::rename(&from, &to).is_err());
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        drop(scanner);
    });
    fs::rename(&from, &to).unwrap();
    assert_eq!(fs::read(&to).unwrap(), b"new");
}

#[cfg(any(target_os = "linux", windows))]
#[test]
fn a_thread_can_be_lowered() {
    let lowered = std::thread::spawn(|| {
        Priority::Idle.apply_to_thread().unwrap();
        // SAFETY: takes no pointers.
        #[cfg(unix)]
        let (level, idle) = (unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) }, 19);
        // SAFETY: takes no pointers.
        #[cfg(windows)]
        let (level, idle) = unsafe {
            use windows_sys::Win32::System::Threading::*;
            (GetThreadPriority(GetCurrentThread()), THREAD_PRIORITY_IDLE)
        };
        assert_eq!(level, idle);
    });
    lowered.join().unwrap();
}
