//! Every kernel under Oclgrind, which reports races and bad accesses.

use super::*;

/// What `oclgrind_finds_no_race_or_bad_access` runs. Oclgrind interprets, so the cases are tiny.
#[test]
#[ignore = "runs under Oclgrind"]
fn every_kernel_on_tiny_cases() {
    let one = |(fewest, most), rows, zap| {
        let range = SearchRange::new(1.0, 2.0, fewest, most);
        let mut case = known_answer::Case::like(&range, rows, 1, zap);
        case.chunks.truncate(1);
        case
    };
    let plain = variant("plain", 16, 64, 32);
    let portable = variant("portable tiles", 16, 64, 32);
    interpret(&plain, one((13, 14), 21, true));
    // Whole rows through three passes, then rows cut into tiles.
    interpret(&portable, one((9, 10), 141, false));
    interpret(&portable, one((250, 260), 19, false));
    interpret(&variant("tiles", 32, 256, 64), one((66, 70), 130, false));
    interpret(&plain, padded::case(17, 9));
    interpret(&portable, padded::case(90, 10));
}

/// The rest of science 2: rows that are requantised, short rows in tiles, and long ones in two passes.
#[test]
#[ignore = "runs under Oclgrind"]
fn science_2_on_larger_cases() {
    let portable = variant("portable tiles", 16, 64, 32);
    interpret(&variant("plain", 16, 64, 32), padded::case(2, 2950));
    interpret(&portable, padded::case(15, 130));
    interpret(&portable, padded::case(14, 2950));
    interpret(&variant("tiles", 32, 256, 64), padded::case(81, 60));
}

fn interpret(variant: &Variant, case: known_answer::Case) {
    let gpu = open(launches_of(Some(40)), |info| {
        assert!(info.name.contains("Oclgrind"))
    })
    .unwrap();
    let session = Session::new(&gpu, &Arc::new(pool(2)), &|| ()).with(variant);
    let device = session.device_for(&case.plan);
    let mut engine = session.engine(&device, true).unwrap();
    agrees(&mut engine, &case).unwrap();
    if variant.last.is_empty() && case.plan.science() == Science::One {
        dedisperses(&mut engine).unwrap();
        super::pulses::tiny_case(&session);
    }
}

#[test]
fn oclgrind_finds_no_race_or_bad_access() {
    under_oclgrind("every_kernel_on_tiny_cases");
}

#[test]
#[ignore = "slow"]
fn slow_oclgrind_finds_none_in_larger_cases() {
    under_oclgrind("science_2_on_larger_cases");
}

fn under_oclgrind(test: &str) {
    let mut command = std::process::Command::new("oclgrind");
    // Makes Oclgrind the loader's only driver. The command puts its folder on the library path.
    command.env("OCL_ICD_VENDORS", "liboclgrind-rt-icd.so");
    command.args([
        "--data-races",
        "--uniform-writes",
        "--check-api",
        "--local-mem-size",
        "32768",
    ]);
    // Unoptimised, Oclgrind sees every access in the source. Optimised, version 21.10 also gets
    // other quartiles than it does unoptimised, and than PoCL and NVIDIA's compiler do.
    command.args(["--build-options", "-cl-opt-disable"]);
    command.arg(std::env::current_exe().unwrap());
    let Ok(output) = command.args(["--ignored", "--nocapture", test]).output() else {
        assert!(std::env::var_os("CI").is_none(), "CI lacks Oclgrind");
        let _ =
            std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED a test: needs Oclgrind\n");
        return;
    };
    let (stdout, stderr) = (
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    assert!(
        stdout.contains("1 passed") && stderr.trim().is_empty(),
        "{stdout}\n{stderr:.3000}"
    );
}
