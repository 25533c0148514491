//! A healthy GPU beside each kind of broken vendor.

use super::*;

/// The broken vendor is listed first, and claims the faster card.
fn broken(how: &str) -> Card {
    Card::radeon_tahiti()
        .with("name", "Broken")
        .with("broken", how)
}

/// Checks that `cause` is told, and that the healthy card is listed and gives the right result.
#[track_caller]
fn healthy_card_works(computer: &Computer, cause: &str) {
    let healthy = computer.vendors.add("healthy", Card::radeon_rv770());
    let text = computer.run("devices").ok().stdout;
    let mut lines = text.lines().skip_while(|line| !line.contains(cause));
    assert!(
        lines.next().is_some_and(|line| line.contains("Problem: ")),
        "no {cause:?} in:\n{text}"
    );
    assert!(
        lines.next().is_some_and(|line| line.contains("Cure: ")),
        "{text}"
    );
    assert!(text.contains("ATI RV770, GPU, usable"), "{text}");
    computer.right_at_once("");
    assert!(healthy.count("launch") > 0);
}

#[track_caller]
fn beside(how: &str, cause: &str) {
    let Some(computer) = Computer::new() else {
        return;
    };
    computer.vendors.add("broken", broken(how));
    healthy_card_works(&computer, cause);
}

#[test]
fn a_driver_that_crashes_when_asked_for_platforms() {
    beside("crash", "crashed in clGetPlatformIDs");
}

#[test]
fn a_cpu_platform_with_a_garbage_count_that_crashes_next() {
    beside("garbage_count", "crashed in clGetDeviceInfo");
}

#[test]
fn a_platform_without_devices() {
    beside("no_devices", "has no devices");
}

#[test]
fn a_device_that_gives_no_context() {
    beside("unavailable", "CL_DEVICE_NOT_AVAILABLE");
}

#[test]
fn a_device_that_crashes_when_asked_for_a_context() {
    beside("crash_in_context", "crashed in clCreateContext");
}

#[test]
fn a_probe_that_hangs() {
    let Some(mut computer) = Computer::new() else {
        return;
    };
    computer.set("PULSEFOLD_PROBE_SECONDS", "8");
    computer.vendors.add("broken", broken("hang"));
    healthy_card_works(&computer, "did not return from clGetPlatformIDs within 8 s");
}

#[test]
fn an_icd_file_that_names_a_missing_library() {
    let Some(computer) = Computer::new() else {
        return;
    };
    computer.vendors.list("gone", "libgone.so.1\n");
    healthy_card_works(
        &computer,
        "gone.icd names libgone.so.1, which cannot be loaded",
    );
}

#[test]
fn an_old_vendors_library_that_hides_the_loader() {
    for how in ["no_devices", "crash"] {
        let Some(mut computer) = Computer::new() else {
            return;
        };
        computer.vendors.add_unlisted("libOpenCL.so.1", broken(how));
        computer.set("LD_LIBRARY_PATH", computer.vendors.dir().to_owned());
        healthy_card_works(&computer, "hides the real loader");
    }
}

#[test]
fn other_causes_are_named_and_a_device_by_number_is_not_replaced() {
    let Some(computer) = Computer::new() else {
        return;
    };
    computer.vendors.add("a", broken("says_unavailable"));
    computer.vendors.add("b", broken("no_compiler"));
    let notepad = computer
        .vendors
        .add_unlisted("libc.so", Card::radeon_rv770());
    computer
        .vendors
        .list("c", &format!("\u{feff}{}\r\n", notepad.library.display()));
    computer.vendors.list("d", "");
    computer.vendors.list("e", "libm.so.6\n");
    let text = computer.run("devices").ok().stdout;
    for words in [
        "Windows line ending",
        "RV770, GPU, usable",
        "it is empty",
        "not an OpenCL driver",
    ] {
        assert!(text.contains(words), "no {words:?} in:\n{text}");
    }
    computer
        .task("--device 0")
        .fails(4, "Broken is listed but not available");
    computer
        .task("--device 1")
        .fails(4, "its driver has no compiler");
    computer
        .task("--device 3")
        .fails(4, "there is no OpenCL device 3");
}

#[test]
fn a_worker_loads_only_the_vendor_of_its_device() {
    let Some(computer) = Computer::new() else {
        return;
    };
    let other = computer.vendors.add("a", Card::radeon_tahiti());
    let chosen = computer.vendors.add(
        "b",
        Card::radeon_rv770().with("devices", 2).with("chatty", 1),
    );
    computer.run("devices").ok();
    let probed = other.log();
    computer.right_at_once("--device 2");
    assert_eq!(other.log(), probed.repeat(2));
    assert!(chosen.count("queue 1") > 0 && chosen.count("queue 0") == 0);
}
