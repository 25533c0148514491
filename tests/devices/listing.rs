//! `pulsefold devices`.

use serde_json::{Value, json};

use super::*;

fn two_vendors() -> Option<Computer> {
    let computer = Computer::new()?;
    computer.vendors.add("a", Card::geforce_9400_gt());
    computer.vendors.add(
        "b",
        Card::radeon_tahiti().with("devices", 2).with("chatty", 1),
    );
    Some(computer)
}

#[test]
fn text_and_json_show_the_loader_and_each_devices_limits() {
    let Some(computer) = two_vendors() else {
        return;
    };
    let text = computer.run("devices").ok().stdout;
    for words in [
        "/libOpenCL.so.1\n",
        "Device 0: GeForce 9400 GT, GPU, usable",
        "2 units at 1400 MHz, compute capability 1.1",
        "512 work-items, 16 KiB of local memory",
        "Device 2: Tahiti",
        "3072 MiB, 768 MiB in one buffer",
        "A search runs on device 1 (Tahiti).",
    ] {
        assert!(text.contains(words), "no {words:?} in:\n{text}");
    }
    let json: Value =
        serde_json::from_str(&computer.run("devices --format json").ok().stdout).unwrap();
    assert_eq!(
        (&json["format_version"], &json["default_device"]),
        (&json!(1), &json!(1))
    );
    assert_eq!(json["drivers"][1]["through_loader"], true);
    let device = &json["drivers"][1]["platforms"][0]["devices"][1];
    let wanted = json!({"number": 2, "usable": true, "boinc_type": "ATI", "opencl_version": "1.2",
        "local_memory_bytes": 32768, "max_work_group_size": 256, "launch_budget_ms": 30.0});
    for (key, value) in wanted.as_object().unwrap() {
        assert_eq!(&device[key], value, "{key}");
    }
}

#[test]
fn the_class_ad_is_that_of_condor_gpu_discovery() {
    let Some(tool) = common::installed("condor/libexec/condor/condor_gpu_discovery") else {
        return;
    };
    let Some(computer) = Computer::new() else {
        return;
    };
    // HTCondor asks for `libOpenCL.so`, a name that only the loader's development package installs.
    // Give it that name for the loader that pulsefold uses.
    let json: Value =
        serde_json::from_str(&computer.run("devices --format json").ok().stdout).unwrap();
    let loader = json["loader"].as_str().unwrap();
    std::os::unix::fs::symlink(loader, computer.scratch.path("libOpenCL.so")).unwrap();
    let cards = [
        ("a", Card::radeon_rv770()),
        ("b", Card::geforce_9400_gt()),
        ("c", Card::radeon_tahiti().with("devices", 2)),
    ];
    for card in [None].into_iter().chain(cards.map(Some)) {
        if let Some((name, card)) = card {
            computer.vendors.add(name, card);
        }
        let mut theirs = Command::new(&tool);
        theirs
            .args(["-opencl", "-extra"])
            .envs(computer.vendors.env())
            .env("LD_LIBRARY_PATH", computer.scratch.dir())
            .env("CONDOR_CONFIG", "ONLY_ENV");
        let ours = computer.run("devices --format htcondor").ok().stdout;
        assert_eq!(ours, Ran::from(&mut theirs).ok().stdout);
    }
}

#[test]
fn htcondor_parses_the_ad_whatever_a_device_is_called() {
    let Some(python) = common::installed("condor/bin/python") else {
        return;
    };
    let Some(computer) = two_vendors() else {
        return;
    };
    computer.vendors.add(
        "c",
        Card::radeon_rv770()
            .with("name", r#"X"; Evil=1; \"#)
            .with("devices", 3),
    );
    computer.vendors.add(
        "d",
        Card::radeon_rv770()
            .with("broken", "unavailable")
            .with("devices", 4),
    );
    computer
        .scratch
        .write("ad", computer.run("devices --format htcondor").ok().stdout);
    let script = "import classad2, sys\n\
                  ad = classad2.parseOne(open(sys.argv[1]).read())\n\
                  print(ad['DetectedGPUs'], ad['OCL4']['DeviceName'], 'Evil' in ad['OCL4'],\n\
                        ad['OCL7']['GlobalMemoryMb'], ad['Common']['ECCEnabled'], sep='|')";
    let mut parser = Command::new(python);
    parser
        .args(["-c", script])
        .arg(computer.scratch.path("ad"))
        .env("CONDOR_CONFIG", "ONLY_ENV");
    assert_eq!(
        Ran::from(&mut parser).ok().stdout.trim(),
        "OCL4, OCL5, OCL6, OCL7, OCL8, OCL9|X'; Evil=1; /|False|3072|False"
    );
}

#[test]
fn without_opencl_the_cure_is_given_and_a_search_still_runs() {
    let Some(computer) = Computer::new() else {
        return;
    };
    let text = computer.run("devices").ok().stdout;
    assert!(
        text.contains("Problem: No OpenCL driver is installed.\n  Cure:"),
        "{text}"
    );
    computer
        .task("--backend opencl")
        .fails(4, "No OpenCL driver is installed");
    computer.task("").ok();
    assert!(computer.scratch.read("result") == computer.task.result);
}
