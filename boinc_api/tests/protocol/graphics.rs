//! The memory that a task shares with its graphics application.

use boinc_api::Error;

use crate::{Served, client};

/// The name is that of BOINC's api/graphics2_util.cpp, `get_shmem_name`.
#[test]
fn a_graphics_application_sees_what_the_task_writes_and_can_answer() {
    let (_folder, mut client) = client();
    // On Windows the name is the whole computer's, so other test runs must not share it.
    let slot = std::process::id();
    let Served { task, run, .. } = &Served::by(client.set("slot", slot));
    assert!(run.graphics_memory("sky", 9000).is_err());
    let ours = task.graphics_memory("sky", 9000).unwrap();
    ours.write(8990, b"profile");
    assert_eq!(
        client.slot().join(format!("boinc_sky_{slot}")).exists(),
        cfg!(unix)
    );

    let (theirs, mut seen) = (run.graphics_memory("sky", 9000).unwrap(), [1; 9]);
    theirs.read(8989, &mut seen);
    assert_eq!(&seen, b"\0profile\0");
    theirs.write(0, &[5]);
    ours.read(0, &mut seen[..1]);
    assert_eq!(seen[0], 5);
    assert!(run.graphics_memory("sky", 1 << 20).is_err());
    assert!(matches!(
        task.graphics_memory("../a", 1),
        Err(Error::Name(_))
    ));
}
