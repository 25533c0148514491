//! `search` and `demo`.

use std::process::Stdio;

use crate::common::{Ran, Scratch};
use crate::{BRIEF, MANY, names};

#[test]
fn a_good_search_is_quiet_and_gives_the_tasks_result() {
    let (scratch, search) = BRIEF.search_folder();
    let ran = scratch
        .run(&format!("{search} --out out --backend cpu"))
        .ok();
    let start = "note: science 2, as --science asks\nnote: 3 accelerations";
    let frame = "note: periods are topocentric at MJD 60000.000190; there is no period_bary, \
                 since the header has no position (give --position)\n";
    let log = &ran.stderr;
    assert!(log.starts_with(start) && log.ends_with(frame), "{log}");
    assert_eq!(log.lines().count(), 3, "{log}");
    assert_eq!(
        scratch.run("search a.tim --science 1").ok().stderr,
        format!("note: science 1, as --science asks\n{frame}")
    );
    assert_eq!(
        scratch
            .run(&format!("{search} --backend cpu -q"))
            .ok()
            .stderr,
        ""
    );
    assert!(ran.stdout.contains("1.234"), "{}", ran.stdout);
    BRIEF.check(scratch.path("out/result"));
    let left = names(scratch.path("out"));
    assert!(left.contains(&"candidates.csv".to_owned()));
    assert!(
        !left.iter().any(|n| n.starts_with('.') || n == "checkpoint"),
        "{left:?}"
    );
}

#[test]
fn run_options_in_either_spelling_change_nothing() {
    let (scratch, search) = BRIEF.search_folder();
    let options = "--nthreads 3 -ffa_block 64 --ffa-block-fetch=32 -use_sleep -unroll 4 -v 1";
    let ran = scratch.run(&format!("{search} --out out --backend CPU {options}"));
    ran.ok().says("no meaning here: -unroll");
    BRIEF.check(scratch.path("out/result"));
}

#[test]
fn wrong_command_lines_exit_with_2() {
    let (scratch, search) = BRIEF.search_folder();
    for (options, cause) in [
        ("--threads 0", "--threads"),
        ("-ffa_block x", "--ffa-block"),
        ("--backend cuda", "opencl"),
        ("--device 0-1", "a list such as"),
        ("--checkpoint-period nan", "expected a number"),
        ("--exit-after 5", "needs --out"),
        ("--periodogram p.npz", "one series and one range"),
    ] {
        scratch.run(&format!("{search} {options}")).fails(2, cause);
    }
    scratch.run("").fails(2, "Usage");
}

#[test]
fn an_output_that_cannot_be_written_is_named_before_the_search() {
    let (scratch, _) = BRIEF.search_folder();
    let search = |options| scratch.run(&format!("search a.tim --backend cpu {options}"));
    search("--out a.tim").fails(1, "cannot make the folder a.tim");
    search("--periodogram nowhere/p.npz").fails(1, "no such folder");
    search("--out new --periodogram new/p.npz").ok();
    assert!(scratch.read("new/p.npz").starts_with(b"PK"));
}

#[test]
fn a_dry_run_prints_the_plan_and_writes_nothing() {
    let (scratch, search) = MANY.search_folder();
    let plan = scratch
        .run(&format!("{search} --dry-run --out out"))
        .ok()
        .stdout;
    for words in [
        "1 of 131072 samples",
        "trials          199",
        "MiB",
        "estimated time",
    ] {
        assert!(plan.contains(words), "{plan}");
    }
    assert_eq!(names(scratch.dir()), ["a.tim"]);
}

#[test]
fn timings_name_each_stage() {
    let (scratch, search) = BRIEF.search_folder();
    let ran = scratch
        .run(&format!("{search} --backend cpu --timings"))
        .ok();
    let ran = ran.says("loading").says("worker start").says("candidates");
    ran.says("3 trials on the CPU").says("fold");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (scratch, search) = BRIEF.search_folder();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = scratch.command(&format!("{search} --backend cpu -v"));
    command.stdout(writer.try_clone().unwrap()).stderr(writer);
    assert!(command.stdin(Stdio::null()).status().unwrap().success());
}

#[test]
fn the_demo_finds_its_pulsar_without_opencl() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("empty")).unwrap();
    let mut demo = scratch.command("demo");
    demo.env("OCL_ICD_VENDORS", scratch.path("empty"));
    let ran = Ran::from(demo.env("TMPDIR", scratch.path("empty"))).ok();
    assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
    let mut rows = ran.stdout.lines().skip_while(|line| !line.contains("ducy"));
    let best = rows.nth(1).unwrap().split_whitespace().next().unwrap();
    assert!(
        (best.parse::<f64>().unwrap() - 1.2345).abs() < 1e-3,
        "{}",
        ran.stdout
    );
    assert!(names(scratch.path("empty")).is_empty(), "the spool is left");
}

#[cfg(target_os = "linux")]
mod linux {
    use std::os::unix::ffi::OsStrExt;
    use std::process::Command;

    use super::*;
    use crate::common::PROGRAM;
    use crate::processes::{Running, signal, worker_of};
    use crate::{ENDLESS, wait_for};

    #[test]
    fn an_interrupted_search_resumes_from_its_folder() {
        let (scratch, search) = MANY.search_folder();
        let search = format!("{search} --out out --backend cpu --threads 1");
        let running =
            Running::start(&mut scratch.command(&format!("{search} --checkpoint-period 0")));
        wait_for("a checkpoint", || scratch.path("out/checkpoint").exists());
        running.signal_all(libc::SIGINT);
        let ran = running.finish().fails(85, "the same command carries on");
        assert!(!ran.stderr.contains("warning"), "{}", ran.stderr);
        assert_eq!(names(scratch.path("out")), ["checkpoint"]);
        scratch.run(&search).ok().says("resuming at");
        MANY.check(scratch.path("out/result"));
    }

    #[test]
    fn two_searches_do_not_share_a_folder() {
        let (scratch, search) = ENDLESS.search_folder();
        let search = format!("{search} --out out --backend cpu --threads 1");
        let first = Running::start(&mut scratch.command(&search));
        worker_of(first.pid());
        scratch
            .run(&search)
            .fails(1, "another search is writing to out");
    }

    #[test]
    fn the_temporary_folder_of_a_killed_search_is_removed_by_the_next() {
        let (scratch, search) = ENDLESS.search_folder();
        let root = scratch.path("tmp");
        std::fs::create_dir(&root).unwrap();
        let command = |line: &str| {
            let mut command = scratch.command(&format!("{line} --backend cpu --threads 1"));
            command.env("TMPDIR", &root);
            command
        };
        let running = Running::start(&mut command(&search));
        worker_of(running.pid());
        let lock = root.join(&names(&root)[0]).join(".pulsefold-lock");
        let lock = std::fs::File::options().write(true).open(lock).unwrap();
        lock.set_modified(std::time::UNIX_EPOCH).unwrap();
        Ran::from(&mut command("search a.tim")).ok();
        assert_eq!(names(&root).len(), 1, "a live search keeps its folder");

        signal(running.pid(), libc::SIGKILL);
        running.finish();
        Ran::from(&mut command("search a.tim")).ok();
        assert!(names(&root).is_empty());
    }

    #[test]
    fn a_plan_too_large_for_memory_is_refused_with_its_size() {
        let scratch = Scratch::new();
        scratch.run("simulate a.tim --nsamples 1024 --snr 0").ok();
        let file = std::fs::File::options()
            .write(true)
            .open(scratch.path("a.tim"))
            .unwrap();
        file.set_len(file.metadata().unwrap().len() + (1 << 29))
            .unwrap();
        let mut limited = Command::new("sh");
        limited.args([
            "-c",
            "ulimit -d 300000; exec \"$0\" search a.tim --threads 1",
            PROGRAM,
        ]);
        let ran = Ran::from(limited.current_dir(scratch.dir()));
        ran.fails(1, "GiB of memory, and there is only 292.97 MiB");
    }

    #[test]
    fn outputs_that_are_dangling_links_are_followed() {
        let (scratch, search) = BRIEF.search_folder();
        let link = |name, target| std::os::unix::fs::symlink(target, scratch.path(name)).unwrap();
        link("out", "far/run");
        scratch
            .run(&format!("{search} --backend cpu --out out/"))
            .ok();
        BRIEF.check(scratch.path("far/run/result"));

        link("split", "far/split");
        let split = format!("split a.tim {} --tasks 1 --out split", BRIEF.options);
        scratch.run(&split).ok();
        std::fs::remove_file(scratch.path("split/job.xml")).unwrap();
        link("split/job.xml", "../job");
        scratch.run(&split).ok();
        assert!(scratch.read("far/job") == BRIEF.work_unit);
        for name in ["out", "split", "split/job.xml"] {
            assert!(scratch.path(name).is_symlink(), "{name}");
        }
    }

    #[test]
    fn names_that_are_not_text_reach_the_worker() {
        let scratch = Scratch::new();
        let name = std::ffi::OsStr::from_bytes(b"caf\xe9.tim");
        std::fs::write(scratch.dir().join(name), &BRIEF.series).unwrap();
        let line = format!("search --backend cpu {} --out out", BRIEF.options);
        scratch.run_on(&line, name).ok();
        BRIEF.check(scratch.path("out/result"));
    }

    #[test]
    fn opencl_never_falls_back_to_the_cpu_engine() {
        let (scratch, search) = BRIEF.search_folder();
        std::fs::create_dir(scratch.path("empty")).unwrap();
        let run = |options| {
            let mut command = scratch.command(&format!("{search} {options}"));
            Ran::from(command.env("OCL_ICD_VENDORS", scratch.path("empty")))
        };
        run("--backend opencl").fails(4, "no usable OpenCL device");
        run("--backend opencl --cpu-fallback").fails(4, "no usable OpenCL device");
        run("--device 3").fails(4, "no OpenCL device 3");
        run("--device 3 --cpu-fallback")
            .ok()
            .says("warning: using the CPU");
    }
}
