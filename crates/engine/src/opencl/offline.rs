//! The kernels through the compilers for AMD's and Intel's GPUs, which need no card.
//!
//! A kernel that keeps private values in *scratch memory* is right, but several times slower.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;

use pulsefold_core::Science;
use pulsefold_core::job::{Encoding, Input, Job, SearchRange, Series, Shape};
use pulsefold_opencl::Info;
use rayon::prelude::*;

use super::kernels::{Program, declared};
use super::layout::Layout;
use super::program::Source;
use super::{Demands, Variant, padded_layout};

const AMD_LIBRARIES: &str = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";
/// A kernel that must be found to need it.
const WITH_SCRATCH: &str = "__kernel void k(__global int* x) { int own[2000]; \
    for (int i = 0; i < 2000; i++) own[i] = x[i]; x[get_global_id(0)] = own[x[get_global_id(0)]]; }";

/// What a card with waves of `wave` builds for the survey and for few bins, in both science
/// versions: its first choice of kernels, and those that it steps down to.
fn sources(wave: u32) -> HashSet<Source> {
    let shape = Shape {
        nsamples: 1 << 23,
        tsamp: 64e-6,
    };
    let ranges = [
        (0.005, 0.2, 32, 36),
        (0.2, 0.5, 240, 260),
        (0.5, 2.0, 480, 520),
        (2.0, 120.0, 960, 1040),
    ];
    let ranges = ranges
        .map(|(shortest, longest, fewest, most)| SearchRange::new(shortest, longest, fewest, most));
    let input = Input::Series(vec![Series::unread(None, shape, Encoding::F32)]);
    let info = Info {
        local_memory: 64 << 10,
        max_work_group: 256,
        wave_width: wave,
        ..Info::default()
    };
    let tiers = Variant::tiers(&info);
    let best = &tiers[0][0];
    let fixed = [
        Program::Search,
        Program::Notch,
        Program::Science2,
        Program::PlainPairs,
        Program::Dedisperse,
        Program::Pulses,
    ];
    let mut all = HashSet::from(fixed.map(|program| Source::new(program, best.group, "", &[])));
    let first = Job::new(input, ranges.into());
    for range in Demands::new(&first, [0]).ranges {
        for tier in &tiers[..3] {
            let layout = Layout::new(&tier[0], range.busiest.as_ref().unwrap());
            all.extend(layout.folders.into_iter().map(|folder| folder.source));
            all.extend(layout.scorings.into_iter().map(|scoring| scoring.source));
        }
    }
    let second = Job {
        science: Science::Two,
        ..first
    };
    for range in Demands::new(&second, [0]).ranges {
        let layout = padded_layout::Layout::new(best, &range.busiest.unwrap());
        for example in range.examples.values() {
            let route = layout.route(&example.transform, example.depth);
            all.extend(route.into_iter().map(|(kernel, _)| layout.source(kernel)));
        }
    }
    for (program, _) in declared() {
        assert!(
            all.iter().any(|source| source.program == program),
            "{program:?}"
        );
    }
    all
}

/// Runs `line` in `folder`, and returns the file `made`.
fn compile(folder: &Path, line: &str, made: impl Fn(&Path) -> bool) -> Vec<u8> {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    let ran = command.args(words).current_dir(folder).output();
    let ran =
        ran.unwrap_or_else(|error| panic!("tests/slow.sh installs what `{line}` needs: {error}"));
    assert!(ran.status.success(), "{line}: {ran:?}");
    let mut files = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    std::fs::read(files.find(|path| made(path)).unwrap()).unwrap()
}

/// The bytes of scratch memory in each kernel of `k.cl`.
fn on_amd(folder: &Path, chip: &str) -> Vec<usize> {
    let line = format!(
        "clang-15 -x cl -cl-std=CL1.2 -w -O3 -target amdgcn-amd-amdhsa -mcpu={chip} -S k.cl --rocm-device-lib-path={AMD_LIBRARIES}"
    );
    let text = String::from_utf8(compile(folder, &line, |path| path.ends_with("k.s"))).unwrap();
    let sizes =
        (text.lines()).filter_map(|line| line.trim().strip_prefix(".private_segment_fixed_size:"));
    sizes.map(|size| size.trim().parse().unwrap()).collect()
}

/// The same from Intel's binary, in which each kernel ends with a list of records.
fn on_intel(folder: &Path, chip: &str) -> Vec<usize> {
    let line = format!("ocloc compile -file k.cl -device {chip} -options -w -gen_file");
    let bytes = compile(folder, &line, |path| {
        path.extension() == Some("gen".as_ref())
    });
    let word = |at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize;
    assert_eq!(&bytes[..4], b"CTNI");
    let mut at = 28 + word(24);
    let kernel = |_| {
        let records = word(at + 16);
        at += 40
            + [12, 20, 24, 28, 32]
                .map(|size| word(at + size))
                .iter()
                .sum::<usize>();
        let (end, mut scratch) = (at + records, 0);
        while at < end {
            scratch += match word(at) {
                18 | 55 => word(at + 12),
                38 => word(at + 20),
                _ => 0,
            };
            at += word(at + 4);
        }
        scratch
    };
    (0..word(16)).map(kernel).collect()
}

fn needs_no_scratch(
    sources: HashSet<Source>,
    chips: &[&str],
    measure: fn(&Path, &str) -> Vec<usize>,
) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.cl"), WITH_SCRATCH).unwrap();
    assert!(measure(folder.path(), chips[0])[0] > 0);

    let builds = sources
        .into_iter()
        .flat_map(|source| chips.iter().map(move |chip| (source.clone(), *chip)));
    let fault = |(source, chip): (Source, &str)| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("k.cl"), source.text()).unwrap();
        let sizes = measure(folder.path(), chip);
        assert_eq!(sizes.len(), source.program.kernels().len());
        let lines = source.defines.lines().filter(|line| line.len() < 30);
        let what = Vec::from_iter(lines).concat().replace("#define", "");
        let has_scratch = sizes.iter().any(|&size| size > 0);
        has_scratch.then(|| format!("{chip}: {:?}{what}: {sizes:?}", source.program))
    };
    let faults: Vec<String> = Vec::from_iter(builds)
        .into_par_iter()
        .filter_map(fault)
        .collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_scoring_kernels_need_no_scratch_memory_on_one_amd_chip() {
    if !Path::new(AMD_LIBRARIES).exists() {
        assert!(
            std::env::var_os("CI").is_none(),
            "CI lacks rocm-device-libs"
        );
        return eprintln!("SKIPPED: needs clang-15 and rocm-device-libs");
    }
    let mut sources = sources(64);
    sources.retain(|source| source.program == Program::ScoreTiles && source.group == 256);
    assert!(!sources.is_empty());
    needs_no_scratch(sources, &["gfx906"], on_amd);
}

#[test]
#[ignore = "slow"]
fn slow_no_kernel_needs_scratch_memory_on_amd() {
    needs_no_scratch(sources(64), &["gfx803", "gfx906", "gfx1030"], on_amd);
}

#[test]
#[ignore = "slow"]
fn slow_no_kernel_needs_scratch_memory_on_intel() {
    needs_no_scratch(sources(32), &["skl", "tgllp", "acm-g10"], on_intel);
}
