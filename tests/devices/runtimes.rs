//! Other vendors' real OpenCL runtimes, as the CPUs that they are and posed as GPUs.
//! `tests/runtimes.sh` installs them.

use std::path::PathBuf;

use super::*;

/// A scratch folder in which the program sees only one runtime.
struct Runtime {
    scratch: Scratch,
    run: PathBuf,
    is_posed: bool,
    /// Whether its compiler crashes on `score_tiles`, as Intel's does for a CPU. The program must then
    /// name that kernel and go on with others.
    crashes: bool,
}

impl Runtime {
    fn new(name: &str, is_posed: bool) -> Option<Runtime> {
        let (run, scratch) = (common::installed(&format!("{name}/run"))?, Scratch::new());
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/opencl_double/pose.c");
        let mut cc = Command::new("cc");
        Ran::from(
            cc.args(["-shared", "-fPIC", source, "-o"])
                .arg(scratch.path("pose.so")),
        )
        .ok();
        let runtime = Runtime {
            scratch,
            run,
            is_posed,
            crashes: is_posed && name == "intel",
        };
        let listed = runtime.run("devices").ok().stdout;
        assert_eq!(listed.contains(", GPU, usable"), is_posed, "{listed}");
        Some(runtime)
    }

    fn run(&self, line: &str) -> Ran {
        let mut command = Command::new(&self.run);
        (command.arg(common::PROGRAM).args(line.split_whitespace()))
            .current_dir(self.scratch.dir())
            .env("PULSEFOLD_CACHE_DIR", self.scratch.path("cache"))
            // A CPU runtime may compile inside a launch, which a GPU's patience does not allow for.
            .env("PULSEFOLD_HANG_SECONDS", "600")
            .envs(
                self.is_posed
                    .then(|| ("OPENCL_LAYERS", self.scratch.path("pose.so"))),
            );
        Ran::from(&mut command)
    }

    /// Seeded searches through every stage must give the CPU engine's result, with the first choice
    /// of kernels.
    fn searches_as_the_cpu(&self, bins: &[usize]) {
        self.scratch.write("hum.zaplist", "7.7 0.1\n");
        for (seed, (science, bins)) in
            (1..).zip(bins.iter().flat_map(|bins| [(1, bins), (2, bins)]))
        {
            let period = *bins as f64 * 0.002;
            let band = format!(
                "--nsamples {} --tsamp 0.001 --nchans 16",
                bins * 90 + 37 * seed
            );
            let pulsar = format!("--period {} --dm 50 --snr 25 --seed {seed}", period * 1.04);
            self.scratch
                .run(&format!("simulate {seed}.fil {band} {pulsar}"))
                .ok();
            let search = format!(
                "search {seed}.fil --science {science} --dm 40:60:10 --acc 0:900:900 --zap hum.zaplist \
                 --Pmin {period} --Pmax {} --bmin {bins} --bmax {}",
                period * 1.1,
                bins + bins / 12
            );
            self.scratch
                .run(&format!("{search} --backend cpu --out cpu{seed}"))
                .ok();
            let said = self
                .run(&format!("{search} --backend opencl --out cl{seed}"))
                .ok()
                .stderr;
            let is_expected = |line: &str| self.crashes && line.ends_with("crashes on score_tiles");
            let mut steps = said.lines().filter(|line| line.contains("stepping down"));
            assert!(
                !said.contains("failure") && steps.all(is_expected),
                "{said}"
            );
            let [theirs, ours] =
                ["cl", "cpu"].map(|out| self.scratch.text(&format!("{out}{seed}/result")));
            assert!(ours.contains("\npeak ") && theirs == ours, "{search}");
        }
    }

    fn finds_pulses_as_the_cpu(&self) {
        let line = "simulate burst.fil --nsamples 9000 --tsamp 0.001 --nchans 40 --burst 3,7";
        self.scratch.run(line).ok();
        let search = "search burst.fil --single-pulse-only --fold 0 --backend";
        self.scratch.run(&format!("{search} cpu --out cpu")).ok();
        let said = self.run(&format!("{search} opencl --out cl")).ok().stderr;
        assert!(
            !said.contains("failure") && !said.contains("stepping down"),
            "{said}"
        );
        let [theirs, ours] = ["cl", "cpu"].map(|out| self.scratch.text(&format!("{out}/result")));
        assert!(ours.contains("\npulse ") && theirs == ours);
    }

    fn passes_selftest(&self) {
        let ran = self.run("selftest --backend opencl --rounds 1");
        let (said, all) = (&ran.stdout, if self.is_posed { 6 } else { 2 });
        let (passed, crashed) = (
            said.matches(": ok").count(),
            said.matches("score_tiles").count(),
        );
        assert!(passed >= 2 && passed + crashed == all, "{ran:?}");
        assert!(
            self.crashes || (crashed, ran.code) == (0, Some(0)),
            "{ran:?}"
        );
    }
}

#[test]
fn pocl_7_gives_the_cpus_bytes() {
    if let Some(runtime) = Runtime::new("pocl7", false) {
        runtime.searches_as_the_cpu(&[32]);
    }
}

macro_rules! whole_tier {
    ($($test:ident: $name:literal, $is_posed:literal;)*) => {$(
        #[test]
        #[ignore = "slow"]
        fn $test() {
            if let Some(runtime) = Runtime::new($name, $is_posed) {
                runtime.searches_as_the_cpu(&[32, 240]);
                runtime.finds_pulses_as_the_cpu();
                runtime.passes_selftest();
            }
        }
    )*};
}

whole_tier! {
    slow_pocl_7: "pocl7", false;
    slow_pocl_7_as_a_gpu: "pocl7", true;
    slow_intels_cpu_runtime: "intel", false;
    slow_intels_cpu_runtime_as_a_gpu: "intel", true;
    slow_rusticl_25: "rusticl25", false;
    slow_rusticl_25_as_a_gpu: "rusticl25", true;
}

#[test]
#[ignore = "slow"]
fn slow_rusticl_22_is_given_up_by_name() {
    let Some(runtime) = Runtime::new("rusticl22", true) else {
        return;
    };
    runtime.scratch.run(SIMULATE).ok();
    let periodic = [1, 2].map(|science| format!("{SEARCH} --science {science}"));
    for options in periodic
        .iter()
        .map(String::as_str)
        .chain(["--single-pulse-only"])
    {
        let ran = runtime.run(&format!("search psr.tim {options} --backend gpu"));
        let ran = ran.fails(4, "the OpenCL driver rusticl 22.3");
        assert!(!ran.stderr.contains("failure"), "{}", ran.stderr);
    }
}
