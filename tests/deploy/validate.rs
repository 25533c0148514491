//! Results from strangers.

use super::*;

#[test]
fn damaged_foreign_and_forged_results_are_rejected() {
    let scratch = observed();
    scratch
        .run(&format!("split {JOB} --tasks 2 --out work"))
        .ok();
    let tasks = run_tasks(&scratch);
    let (good, other) = (tasks[0].join("result"), tasks[1].join("result"));
    let judge = |bytes: &[u8], options: &str| {
        scratch.write("sent", bytes);
        scratch.run_on(&format!("validate sent {options} --workunit"), &tasks[0])
    };
    let bytes = fs::read(&good).unwrap();
    assert!(
        judge(&bytes, "--recompute all")
            .ok()
            .stdout
            .contains("4 trials recomputed")
    );
    scratch.run_on("validate sent", &good).ok();

    let mut flipped = bytes.clone();
    flipped[bytes.len() / 2] ^= 1;
    judge(&flipped, "").fails(5, "checksum");
    scratch.run("validate sent").fails(5, "checksum");

    judge(&fs::read(&other).unwrap(), "").fails(5, "another work unit");
    scratch
        .run_on("validate sent", &good)
        .fails(5, "different work units");

    let invented = with_invented_digests(&good);
    judge(invented.as_bytes(), "--recompute 0").ok();
    judge(invented.as_bytes(), "").fails(5, "another digest");
    scratch
        .run_on("validate sent", &good)
        .fails(5, "trial 0 differs");

    for (keyword, field, value, options, cause) in [
        ("peak", 6, "999999", "--recompute all", "other peaks"),
        ("peak", 6, "1", "--recompute 0", "below the threshold"),
        (
            "peak",
            5,
            "1.2500000000000000e0",
            "--recompute 0",
            "not one that was searched",
        ),
        (
            "peak",
            4,
            "4000000000",
            "--recompute 0",
            "not one that was searched",
        ),
        ("peak", 1, "7", "--recompute 0", "not one that was searched"),
        ("trial", 4, "1", "--recompute 0", "drops peaks"),
        ("science", 1, "99", "--recompute 0", "science version 99"),
    ] {
        let forged = forge(&good, keyword, |words| words[field] = value);
        judge(forged.as_bytes(), options).fails(5, cause);
    }

    // A forged strength passes the quick checks, and must not upset the merge.
    scratch.write(
        "sent",
        forge(&good, "peak", |words| words[6] = "2147483647"),
    );
    scratch.run_on("merge work --out merged sent", &other).ok();

    // The server's own trouble is no verdict on the result.
    judge(&bytes, "--data obs.fil").fails(1, "obs.fil");
    scratch
        .run("validate absent")
        .fails(1, "cannot read absent");
}

#[test]
fn the_sender_cannot_tell_which_trial_will_be_recomputed() {
    let scratch = observed();
    scratch
        .run(&format!("split {JOB} --tasks 1 --out work"))
        .ok();
    let task = &run_tasks(&scratch)[0];
    let chosen = || {
        let mut command = scratch.command("validate result --workunit workunit.xml");
        Ran::from(command.current_dir(task)).ok().stdout
    };
    let first = chosen();
    assert!((0..20).any(|_| chosen() != first), "always {first}");
}

#[test]
fn any_bytes_get_a_short_refusal() {
    let scratch = Scratch::new();
    let mut noise = vec![0; 100_000];
    blake3::Hasher::new().finalize_xof().fill(&mut noise);
    scratch.write("noise", &noise);
    scratch.write("headed", [b"pulsefold-result 1\n", &noise[..]].concat());
    scratch.write("empty", "");
    scratch.write("huge", "pulsefold-result 1\n");
    fs::File::options()
        .write(true)
        .open(scratch.path("huge"))
        .unwrap()
        .set_len(1 << 36)
        .unwrap();
    Ran::from(std::process::Command::new("mkfifo").arg(scratch.path("pipe"))).ok();
    for name in ["noise", "headed", "empty", "huge", "pipe", "."] {
        let ran = scratch
            .run(&format!("validate {name}"))
            .fails(5, "is not valid");
        assert!(ran.stderr.len() < 200, "{}", ran.stderr);
    }
}
