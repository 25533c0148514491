//! Small tasks: packed series through `split`, `task`, `validate` and `merge`.

use super::*;

/// Three DMs with a few trials each.
const ORBITS: &str = "obs.fil --dm 40:60:10 --orbit-min 20 --companion-max 0.5 --Pmin 1 --Pmax 1.5 --bmin 120 --fold 1";

/// Splits `job` into `tasks`, runs and merges them, and holds the files to those in `whole`.
fn merges_as_searched(scratch: &Scratch, job: &str, tasks: usize) -> Vec<PathBuf> {
    let _ = fs::remove_dir_all(scratch.path("work"));
    scratch
        .run(&format!("split {job} --tasks {tasks} --out work"))
        .ok();
    let folders = run_tasks(scratch);
    // The candidates come from the split's own samples, and not from any task's.
    for folder in folders.iter().filter(|folder| {
        fs::read_to_string(folder.join("workunit.xml"))
            .unwrap()
            .contains("<packing")
    }) {
        fs::rename(folder.join("data"), folder.join("packed")).unwrap();
    }
    scratch.run("merge work --out merged").ok();
    assert_eq!(
        snapshot(&scratch.path("whole")),
        snapshot(&scratch.path("merged"))
    );
    assert_eq!(folders.len(), tasks);
    folders
}

#[test]
fn a_search_over_orbits_gives_the_same_files_however_it_is_split() {
    let scratch = observed();
    let job = format!("{ORBITS} --single-pulse");
    scratch
        .run(&format!("search {job} --backend cpu --out whole"))
        .ok();
    assert!(
        scratch
            .text("whole/candidates.csv")
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("1.23")
    );
    merges_as_searched(&scratch, &job, 2);
    let tasks = merges_as_searched(&scratch, &job, 8);
    let size = |path: PathBuf| path.metadata().unwrap().len();
    assert!(size(tasks[0].join("packed")) * 25 < size(scratch.path("work/samples")));
    let names = listing(&scratch.path("work"));
    assert_eq!(
        Vec::from_iter(names.iter().map(|path| name_of(path))),
        [
            "boinc",
            "cleaning",
            "job.xml",
            "samples",
            "split.json",
            "tasks"
        ]
    );
    scratch.run("sift whole --smin 20 --out sifted").ok();
    fs::remove_file(scratch.path("work/samples")).unwrap();
    scratch.run("merge work --out merged").fails(1, "samples");
}

#[test]
fn many_accelerations_of_time_series_are_packed_too() {
    let scratch = Scratch::new();
    for dm in [40, 50] {
        let line = format!(
            "simulate {dm}.tim --dm {dm} --seed {dm} --nsamples 16384 --tsamp 0.002 --acc 9e4"
        );
        scratch.run(&line).ok();
    }
    let job = "40.tim 50.tim --science 2 --acc 0:1e5:1e3 --Pmin 1 --Pmax 1.5 --bmin 60 --fold 1";
    scratch
        .run(&format!("search {job} --backend cpu --out whole"))
        .ok();
    let tasks = merges_as_searched(&scratch, job, 5);
    assert!(tasks[0].join("packed").metadata().unwrap().len() < 2100);
}

#[test]
fn a_result_stays_small_in_a_flood_of_peaks() {
    let scratch = observed();
    let job = "obs.fil --dm 50 --acc 0:2000:1 --Pmin 0.2 --Pmax 0.4 --bmin 16 --smin 2";
    scratch
        .run(&format!("split {job} --tasks 1 --out work"))
        .ok();
    let result = fs::read_to_string(run_tasks(&scratch)[0].join("result")).unwrap();
    assert_eq!(result.matches("\npeak ").count(), 1280);
    assert!(result.len() < 100_000, "{}", result.len());
}

#[test]
fn noise_leaves_a_trial_of_many_templates_nearly_empty() {
    let scratch = Scratch::new();
    scratch
        .run("simulate a.tim --nsamples 1340000 --tsamp 0.0004")
        .ok();
    let ran = scratch.run("search a.tim --orbit-min 1800 --dry-run").ok();
    let kept = ran.stdout.split("peaks are kept from S/N ").nth(1).unwrap();
    assert!(
        (6.05..7.5).contains(&kept[..4].parse::<f64>().unwrap()),
        "{ran:?}"
    );
}

#[test]
fn a_piece_is_recomputed_and_forgeries_are_caught() {
    let scratch = observed();
    scratch
        .run(&format!("split {ORBITS} --dm 50 --tasks 1 --out work").replace("--dm 40:60:10", ""))
        .ok();
    let task = &run_tasks(&scratch)[0];
    let validate = |text: String, count: &str| {
        fs::write(task.join("forged"), text).unwrap();
        let line = format!("validate forged --workunit . --recompute {count}");
        Ran::from(scratch.command(&line).current_dir(task))
    };
    let result = task.join("result");
    let honest = || forge(&result, "peak", |_| ());
    assert!(
        validate(honest(), "1")
            .ok()
            .stdout
            .contains("a piece of trial")
    );
    validate(honest(), "all").ok();
    validate(with_invented_digests(&result), "0").fails(5, "do not add up");
    let foreign = forge(&result, "peak", |words| words[7] = "499999");
    validate(foreign, "0").fails(5, "a template that it did not search");
    let louder = forge(&result, "peak", |words| words[6] = "999999");
    validate(louder, "all").fails(5, "other peaks");

    // One forger leaves the peaks out, and another computes nothing at all.
    let pieces = honest()
        .split("\ntrial ")
        .nth(1)
        .unwrap()
        .matches("\npiece ")
        .count();
    let rewritten = |digest: Option<&'static str>| {
        let mut text = String::new();
        for trial in honest()
            .split_inclusive('\n')
            .collect::<Vec<_>>()
            .chunk_by(|_, next| !next.starts_with("trial "))
        {
            let own = Vec::from_iter(trial.iter().filter_map(|line| line.strip_prefix("piece ")));
            match trial[0].split(' ').collect::<Vec<_>>()[..] {
                ["trial", number, real, ..] => {
                    text += &format!(
                        "trial {number} {} {} 0\n",
                        digest.unwrap_or(real),
                        own.len()
                    );
                    own.iter().for_each(|real| {
                        text += &format!("piece {}\n", digest.unwrap_or(real.trim()))
                    });
                }
                _ => text += &trial.concat(),
            }
        }
        format!("{text}checksum {}\n", blake3::hash(text.as_bytes()))
    };
    assert!(pieces > 8);
    validate(rewritten(None), "all").fails(5, "other peaks");
    validate(rewritten(Some("0000000000000000")), "1").fails(5, "another digest");
}

#[test]
fn split_warns_only_of_a_download_that_outlasts_the_computing() {
    let scratch = observed();
    (scratch
        .run(&format!("split {JOB} --tasks 3 --out plain"))
        .ok())
    .says("to compute on a mid-range GPU")
    .says("--task-seconds")
    .says("--series-bits")
    .says("--subbands");
    let ran = scratch
        .run("split obs.fil --dm 50 --acc 0:9e4:1 --tasks 2 --out small")
        .ok();
    assert!(
        !ran.stderr.contains("mid-range") && !ran.stdout.contains("sticky"),
        "{ran:?}"
    );
}
