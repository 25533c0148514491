//! Which of several devices is taken.

use boinc_api::stand_in::Verdict;

use super::client::assigned_with;
use super::*;

/// AMD's own driver and Mesa's, for different cards. Mesa also offers the CPU.
fn rocm_and_rusticl(computer: &Computer, rocm: &str, rusticl: &str) -> [Driver; 2] {
    let mesa = Card::radeon_rv770()
        .with("platform", "rusticl")
        .with("vendor", "AMD");
    let mesa = mesa
        .with("driver", "25.0.7")
        .with("devices", 2)
        .with("cpus", 1);
    [
        computer.vendors.add(rocm, Card::radeon_rv770()),
        computer.vendors.add(rusticl, mesa),
    ]
}

/// Which of the drivers a task uses.
fn used(computer: &Computer, drivers: &[Driver; 2], number: u32, host_info: &str) -> [bool; 2] {
    let queues = || drivers.each_ref().map(|driver| driver.count("queue"));
    let before = queues();
    assert!(assigned_with(computer, (number, 0), host_info).0 == Verdict::Success);
    [0, 1].map(|driver| queues()[driver] > before[driver])
}

/// The client numbers a vendor's GPUs in the loader's order (client/gpu_opencl.cpp, `get_opencl`).
/// Among platforms with as many GPUs, ocl-icd puts those with CPUs first (ocl_icd_loader.c,
/// `_cmp_platforms`).
#[test]
fn two_platforms_of_one_vendor_are_numbered_as_the_client_numbers_them() {
    for (rocm, rusticl) in [("a", "b"), ("b", "a")] {
        let Some(computer) = Computer::new() else {
            return;
        };
        let drivers = rocm_and_rusticl(&computer, rocm, rusticl);
        assert_eq!(used(&computer, &drivers, 0, ""), [false, true]);
        assert_eq!(used(&computer, &drivers, 1, ""), [true, false]);
    }
}

/// Other loaders have other orders, but the client describes the GPU that it has chosen
/// (client/gpu_opencl.cpp, `find_best_opencls`).
#[test]
fn the_clients_description_of_its_only_gpu_outweighs_the_order() {
    let Some(computer) = Computer::new() else {
        return;
    };
    let drivers = rocm_and_rusticl(&computer, "a", "b");
    let host_info = |count: u32| {
        format!(
            "<coprocs><coproc_ati><count>{count}</count><coproc_opencl>\
             <opencl_device_version>OpenCL 1.0 AMD-APP</opencl_device_version>\
             <opencl_driver_version>CAL 1.4.1734</opencl_driver_version>\
             </coproc_opencl></coproc_ati></coprocs>"
        )
    };
    assert_eq!(used(&computer, &drivers, 0, &host_info(1)), [true, false]);
    assert_eq!(used(&computer, &drivers, 0, &host_info(2)), [false, true]);
}

/// Intel's emulator calls itself a `CL_DEVICE_TYPE_ACCELERATOR`, which the OpenCL specification
/// keeps for dedicated hardware, but it runs on the CPU.
#[test]
fn an_fpga_emulator_is_never_the_default() {
    let emulator = Card::radeon_rv770().with("name", "Intel(R) FPGA Emulation Device");
    let emulator = emulator
        .with("vendor", "Intel(R) Corporation")
        .with("accelerator", 1);
    let Some((computer, driver)) = Computer::with(emulator) else {
        return;
    };
    assert!(
        computer
            .run("devices")
            .ok()
            .stdout
            .contains("No GPU is usable")
    );
    computer.task("").ok();
    std::fs::create_dir(computer.scratch.path("project")).unwrap();
    let installed = computer.run("install --project-dir project").ok().stdout;
    assert!(!installed.contains("opencl_"), "{installed}");
    assert_eq!(driver.count("queue"), 0);
}

/// A client has the kind `apple_gpu` only on macOS and from version 8.0 (client/gpu_opencl.cpp,
/// `is_apple`). Any other names the kind after the device (client/gpu_detect.cpp,
/// `add_other_coproc_types`).
#[test]
fn an_apple_gpu_is_installed_under_the_name_that_the_client_knows() {
    let card = Card::radeon_rv770()
        .with("vendor", "Apple")
        .with("name", "Apple M1");
    let Some((computer, _)) = Computer::with(card) else {
        return;
    };
    std::fs::create_dir_all(computer.scratch.path("boinc/projects/p")).unwrap();
    for (listed, kind) in [
        ("<coproc><type>Apple M1</type></coproc>", "Apple M1"),
        ("<coproc_apple_gpu></coproc_apple_gpu>", "apple_gpu"),
    ] {
        let state = format!(
            "<client_state><host_info><coprocs>{listed}</coprocs></host_info></client_state>"
        );
        computer.scratch.write("boinc/client_state.xml", state);
        let ran = computer.run("install --project-dir boinc/projects/p").ok();
        assert!(!ran.stderr.contains("did not find"), "{}", ran.stderr);
        let app_info = computer.scratch.text("boinc/projects/p/app_info.xml");
        assert!(
            app_info.contains(&format!("<type>{kind}</type>")),
            "{app_info}"
        );
    }
}

fn with_uuids(card: Card, first_byte: u8) -> Card {
    card.with("version", "OpenCL 3.0")
        .with("extensions", "cl_khr_device_uuid")
        .with("uuid", first_byte)
}

/// HTCondor's starter makes a job's `CUDA_VISIBLE_DEVICES` from each GPU's `DeviceUuid`, and hides
/// every NVIDIA card without it (condor_starter.V6.1/starter.cpp, `PublishToEnv`).
#[test]
fn the_class_ad_has_each_gpus_uuid() {
    let Some((computer, _)) =
        Computer::with(with_uuids(Card::radeon_rv770().with("devices", 2), 0xab))
    else {
        return;
    };
    let ad = computer.run("devices --format htcondor").ok().stdout;
    let second = r#"OCL1=[ id="OCL1"; DeviceUuid="ab010000-0000-0000-0000-000000000000"; ]"#;
    assert!(ad.contains(second), "{ad}");
}

/// The same function of the starter lists a job's GPUs in `_CONDOR_AssignedGPUs`, which is 10000 for
/// a job without any.
#[test]
fn an_htcondor_job_takes_the_gpu_that_it_was_assigned() {
    let Some(mut computer) = Computer::new() else {
        return;
    };
    let fast = Card::radeon_rv770().with("units", 99).with("devices", 2);
    computer.vendors.add("a", with_uuids(fast, 0xab));
    computer.vendors.add("b", Card::geforce_9400_gt());
    for (ids, device) in [
        ("OCL1", 1),
        ("OCL2", 2),
        ("GPU-ab010000", 1),
        ("CUDA3", 2),
        ("OCL2, OCL1", 1),
    ] {
        computer.set("_CONDOR_AssignedGPUs", ids);
        computer
            .right_at_once("-v")
            .says(&format!("a worker on device {device}"));
    }
    for (ids, cause) in [
        ("OCL3", "OCL3, which HTCondor assigned"),
        ("10000", "assigned no GPU"),
    ] {
        computer.set("_CONDOR_AssignedGPUs", ids);
        computer.task("--backend opencl").fails(4, cause);
    }
}

#[test]
fn another_vendors_card_is_not_taken_for_the_assigned_one() {
    let Some((mut computer, _)) = Computer::with(Card::radeon_rv770()) else {
        return;
    };
    computer.set("_CONDOR_AssignedGPUs", "GPU-c4a646d7");
    computer.task("--backend gpu").fails(4, "is missing");
    computer.set("ROCR_VISIBLE_DEVICES", "GPU-c4a646d7");
    computer.right_at_once("");
}

/// A submit file's `request_gpus` is for a GPU, and so is the time that the job is given.
#[test]
fn a_gpu_job_does_not_run_on_an_opencl_cpu() {
    let Some((computer, driver)) = Computer::with(Card::radeon_rv770().with("cpus", 1)) else {
        return;
    };
    computer
        .task("--backend gpu --device 0")
        .fails(4, "device 0 is a CPU");
    computer.scratch.run(SIMULATE).ok();
    computer
        .run(&format!("split psr.tim {SEARCH} --htcondor --out pool"))
        .ok();
    let submit = computer.scratch.text("pool/pulsefold.sub");
    let arguments = submit
        .lines()
        .find_map(|line| line.strip_prefix("arguments = task"));
    computer.task(arguments.unwrap()).fails(4, "no usable GPU");
    assert_eq!(driver.count("queue"), 0);
}
