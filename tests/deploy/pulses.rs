//! Single pulses through `split`, `task`, `validate` and `merge`.

use super::*;

const BURSTS: &str = "--nsamples 16384 --tsamp 0.002 --snr 25 --burst 3,16.4,30";

/// Splits `job` into `tasks`, runs and merges them, and holds the files to those of `search`.
fn splits_as_it_searches(scratch: &Scratch, job: &str, tasks: usize) -> Vec<PathBuf> {
    let files = "--pulse-files heimdall";
    let whole = scratch
        .run(&format!("search {job} {files} --backend cpu --out whole"))
        .ok();
    let _ = fs::remove_dir_all(scratch.path("work"));
    scratch
        .run(&format!("split {job} --tasks {tasks} --out work"))
        .ok();
    let folders = run_tasks(scratch);
    let merged = scratch
        .run(&format!("merge work {files} --out merged"))
        .ok();
    assert_eq!(whole.stdout, merged.stdout);
    assert_eq!(
        snapshot(&scratch.path("whole")),
        snapshot(&scratch.path("merged"))
    );
    assert!(scratch.text("merged/pulses.csv").lines().count() > 3);
    folders
}

#[test]
fn a_filterbank_gives_the_same_files_however_it_is_split() {
    let scratch = Scratch::new();
    scratch
        .run(&format!(
            "simulate obs.fil --nchans 16 --rfi bursts --burst-dm 50 {BURSTS}"
        ))
        .ok();
    let both = format!("{JOB} --single-pulse --fold 1");
    assert_eq!(splits_as_it_searches(&scratch, &both, 1).len(), 2);
    let alone = "obs.fil --single-pulse-only --dm 0:300:0.4 --fold 1";
    assert_eq!(splits_as_it_searches(&scratch, alone, 3).len(), 3);
    (scratch.run("merge work --pulse-files your --out merged")).fails(2, "give --observation");
    scratch
        .run("merge work --pulse-files your --observation obs.fil --out merged")
        .ok();
}

#[test]
fn time_series_give_the_same_files_however_they_are_split() {
    let scratch = Scratch::new();
    for dm in [40, 50, 60] {
        scratch
            .run(&format!("simulate {dm}.tim --dm {dm} --seed {dm} {BURSTS}"))
            .ok();
    }
    let job = "40.tim 50.tim 60.tim --single-pulse --acc 0:500:500 --Pmin 1 --Pmax 1.5 --fold 1";
    assert_eq!(splits_as_it_searches(&scratch, job, 9).len(), 9);
}

#[test]
fn a_result_with_pulses_that_were_not_searched_or_not_found_is_invalid() {
    let scratch = Scratch::new();
    scratch
        .run(&format!(
            "simulate obs.fil --nchans 16 --burst-dm 50 {BURSTS}"
        ))
        .ok();
    scratch
        .run("split obs.fil --single-pulse-only --dm 0:100 --tasks 1 --out work")
        .ok();
    let task = &run_tasks(&scratch)[0];
    let validate = |text: String, more: &str| {
        fs::write(task.join("forged"), text).unwrap();
        Ran::from(
            scratch
                .command(&format!("validate forged --workunit workunit.xml {more}"))
                .current_dir(task),
        )
    };
    let result = task.join("result");
    validate(forge(&result, "pulse", |_| ()), "--recompute all").ok();
    let refused = |ran: Ran, cause: &str| assert_ne!(ran.says(cause).code, Some(0));
    let low = forge(&result, "pulse", |words| words[4] = "16384");
    refused(validate(low, ""), "below the threshold");
    let odd = forge(&result, "pulse", |words| words[3] = "11");
    refused(validate(odd, ""), "not one that was searched");
    refused(
        validate(with_invented_digests(&result), "--recompute 1"),
        "another digest",
    );
}

#[test]
fn a_search_that_is_stopped_carries_on_to_the_same_result() {
    let scratch = Scratch::new();
    scratch
        .run(&format!("simulate obs.fil --nchans 16 {BURSTS}"))
        .ok();
    let search =
        "search obs.fil --single-pulse-only --dm 0:500:0.1 --fold 0 --backend cpu --threads 1";
    scratch.run(&format!("{search} --out whole")).ok();
    let mut said = String::new();
    for attempt in 1.. {
        let stop = format!("--exit-after {}", 0.1 * 1.4_f64.powi(attempt));
        let ran = scratch.run(&format!("{search} --out out {stop}"));
        said += &ran.stderr;
        if ran.code == Some(0) {
            break;
        }
        ran.says("interrupted");
    }
    assert!(said.contains("resuming at"), "{said}");
    assert!(scratch.read("out/result") == scratch.read("whole/result"));
}
