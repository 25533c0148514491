//! What `split` writes for a BOINC server and for HTCondor.

use std::process::Command;

use super::server::{Job, Server, all};
use super::*;

fn serve(scratch: &Scratch, options: &str) -> Server {
    scratch
        .run(&format!("split {JOB} --out work {options}"))
        .ok();
    Server::new(scratch.path("a project"), &scratch.path("work"))
}

#[test]
fn create_work_states_every_bound_and_carries_on_after_a_failure() {
    let scratch = observed();
    let server = serve(&scratch, "--tasks 3 --name $(x)'B0329+54;");
    server
        .shell("QUORUM=two \"$KIT\"/create_work.sh")
        .fails(1, "--quorum");
    server
        .shell("cd bin; \"$KIT\"/create_work.sh")
        .fails(1, "root of the BOINC project");
    server
        .shell("touch database_down; \"$KIT\"/create_work.sh")
        .fails(1, "Can't connect");
    server
        .shell("rm database_down; echo 0 > calls_left; \"$KIT\"/create_work.sh")
        .fails(1, "error opening database");
    // A full disk leaves files that are cut short.
    for file in server
        .find("*.data")
        .iter()
        .chain(&server.find("*_0000.xml"))
    {
        let cut = format!("rm {file}; printf p > {file}; printf 1 > {file}.md5");
        server.shell(&cut).ok();
    }
    server
        .shell("rm calls_left; \"$KIT\"/create_work.sh && \"$KIT\"/create_work.sh")
        .ok();

    let (jobs, tasks) = (server.jobs(), run_tasks(&scratch));
    assert_eq!(jobs.len(), 3);
    assert_eq!(server.find("*.data").len(), 1);
    assert_eq!(
        server.sql("SELECT id, njobs, state FROM batch"),
        "1\t3\t1\n"
    );
    for (job, task) in jobs.iter().zip(&tasks) {
        assert_eq!(job.options["wu_name"], name_of(task));
        assert!(name_of(task).starts_with("x--B0329p54_"), "{task:?}");
        let template = server.text(&job.options["wu_template"]);
        assert_eq!(all(&template, "file_number"), ["0", "1"]);
        assert!(all(&template, "file_info")[1].contains("<sticky/>"));
        let mut disk = 0;
        for (file, open_name) in job.files.iter().zip(all(&template, "open_name")) {
            let staged = server.root.join(file).metadata().unwrap();
            assert_eq!(staged.ino(), task.join(open_name).metadata().unwrap().ino());
            disk += staged.len();
        }
        let output = server.text(&job.options["result_template"]);
        let limit: u64 = all(&output, "max_nbytes")[0].parse().unwrap();
        assert!(
            task.join(all(&output, "open_name")[0])
                .metadata()
                .unwrap()
                .len()
                < limit
        );
        assert!(job.number("rsc_disk_bound") > disk as f64 + limit as f64);
        let days_at_a_gigaflop = job.number("rsc_fpops_est") / 86_400e9;
        assert!((job.number("credit") / days_at_a_gigaflop - 200.0).abs() < 0.2);
        assert_eq!(job.number("batch"), 1.0);
        assert!(job.number("rsc_fpops_bound") > 10.0 * job.number("rsc_fpops_est"));
        assert_eq!(
            (job.number("min_quorum"), job.number("target_nresults")),
            (2.0, 2.0)
        );
    }
}

#[test]
fn create_work_carries_on_wherever_it_is_killed() {
    let scratch = observed();
    let server = serve(&scratch, "--tasks 2");
    let mut kills = 0;
    for call in 1.. {
        let line = format!("touch kill_after_{call}; \"$KIT\"/create_work.sh");
        if server.shell(&line).code == Some(0) {
            break;
        }
        kills += 1;
    }
    server.shell("rm kill_*; \"$KIT\"/create_work.sh").ok();
    let (jobs, tasks) = (server.jobs(), listing(&scratch.path("work/tasks")));
    assert!(kills >= 5, "{kills}");
    assert!(
        jobs.iter()
            .map(Job::name)
            .eq(tasks.iter().map(|task| name_of(task)))
    );
}

#[test]
fn a_forgery_cannot_confirm_itself() {
    let scratch = observed();
    let server = serve(&scratch, "--tasks 1");
    server.edit("config.xml", "per_wu>1<", "per_wu>0<");
    let submit = || server.shell("\"$KIT\"/create_work.sh");
    submit().fails(1, "one_result_per_user_per_wu");
    assert!(server.jobs().is_empty());

    server.edit("config.xml", "per_wu>0<", "per_wu>1<");
    submit().ok();
    let forged = with_invented_digests(&run_tasks(&scratch)[0].join("result"));
    let upload = server.upload(&server.jobs()[0], 0, forged.as_bytes());
    server.init(&upload).fails(1, "another digest");
}

#[test]
fn no_result_is_lost_when_the_server_is_at_fault() {
    let scratch = observed();
    let server = serve(&scratch, "--tasks 1");
    server.shell("\"$KIT\"/create_work.sh").ok();
    let result = fs::read(run_tasks(&scratch)[0].join("result")).unwrap();
    let good = server.upload(&server.jobs()[0], 0, &result);

    server.shell("mv upload/1f .").ok();
    server.init(&good).fails(3, "upload folder");
    server.assimilate(&good).fails(3, "upload folder");
    server.shell("mv 1f upload").ok();

    // These are the daemons of release 0.1.0.
    for (script, tokens) in [
        ("validate", "files"),
        ("compare", "files files2"),
        ("assimilate", "wu_id files"),
    ] {
        let old = format!("script \"pulsefold_{script} {tokens}\"");
        server.edit("config.xml", &format!("script pulsefold_{script}"), &old);
    }
    server.init(&good).fails(3, "no arguments");
    server.compare(&good, &good).fails(3, "no arguments");
    server.assimilate(&good).fails(3, "no arguments");
    let submit = || server.shell("\"$KIT\"/create_work.sh");
    submit().ok().says("name the scripts alone");
    server.edit("bin/pulsefold_assimilate", "need_arguments", ":");
    submit().fails(1, "would lose results");
}

#[test]
fn freeing_a_split_spares_another_search_of_the_same_data() {
    let scratch = observed();
    let server = serve(&scratch, "--tasks 2");
    scratch
        .run(&format!("split {JOB} --tasks 3 --out other"))
        .ok();
    server.shell("\"$KIT\"/create_work.sh").ok();
    let (ours, tasks) = (server.jobs(), run_tasks(&scratch));
    server
        .shell("echo '^theirs' > file_delete_regex; ../other/boinc/create_work.sh")
        .ok();
    let free = || server.shell("pulsefold campaign free ../work");
    free().fails(1, "still working on 2 tasks");

    ours.iter().for_each(|job| server.close(job, 0));
    free().ok();
    let other = &server.open_jobs()[0].files[1];
    assert_eq!(server.find("*.data"), [format!("./{other}")]);
    assert!(server.releases(&ours[0].files[1]) && server.releases("theirs"));
    assert!(!server.releases(other));
    // A late result no longer needs the split's folder.
    let late = server.upload(&ours[0], 5, &fs::read(tasks[0].join("result")).unwrap());
    fs::rename(scratch.path("work/tasks"), scratch.path("moved")).unwrap();
    server.init(&late).ok();
}

#[test]
fn with_a_quorum_of_one_the_scripts_catch_a_forgery_and_gather_the_rest() {
    let scratch = observed();
    let server = serve(&scratch, "--tasks 2");
    server.shell("QUORUM=1 \"$KIT\"/create_work.sh").ok();
    let (jobs, tasks) = (server.jobs(), run_tasks(&scratch));
    let results = [0, 1].map(|task| fs::read(tasks[task].join("result")).unwrap());
    let good = server.upload(&jobs[0], 0, &results[0]);
    server.init(&good).ok();
    server
        .compare(&good, &server.upload(&jobs[0], 1, &results[0]))
        .ok();

    let mut flipped = results[0].clone();
    flipped[150] ^= 1;
    let invented = with_invented_digests(&tasks[0].join("result"));
    for bad in [&flipped, &results[1], invented.as_bytes()] {
        let bad = server.upload(&jobs[0], 2, bad);
        server.init(&bad).fails(1, "is not valid");
        server.compare(&good, &bad).fails(1, "error");
    }
    server
        .init("../upload/2e/absent_0_r1_0")
        .fails(1, "no output file");

    // The first task is assimilated twice, and the second fails on every host.
    server.assimilate(&good).ok();
    server.assimilate(&good).ok();
    server
        .shell("cd tmp_host; ../bin/pulsefold_assimilate --error 2 13")
        .ok();
    server
        .shell("cd tmp_host; ../bin/pulsefold_assimilate --error 2 name 13 0")
        .ok();
    assert_eq!(server.text("pulsefold/failed.log").lines().count(), 2);
    let merge = "bin/pulsefold merge ../work pulsefold/*/results --out ../merged > missing";
    server.shell(merge).fails(6, "missing for 1 of 2");
    let again = || server.shell("AGAIN=missing \"$KIT\"/create_work.sh").ok();
    again().says("has not given up");
    server.close(&jobs[1], 2);
    again();
    again();
    let jobs = server.jobs();
    assert_eq!(jobs.len(), 3);
    assert_eq!(jobs[2].number("min_quorum"), 1.0);
    let forged = with_invented_digests(&tasks[1].join("result"));
    server
        .init(&server.upload(&jobs[2], 1, forged.as_bytes()))
        .fails(1, "another digest");
    let late = server.upload(&jobs[2], 0, &results[1]);
    server.init(&late).ok();
    server.assimilate(&late).ok();
    server.shell(merge).ok();

    fs::rename(scratch.path("work/tasks"), scratch.path("moved")).unwrap();
    server.init(&good).fails(3, "cannot read the work unit");
}

#[test]
fn versions_are_laid_out_for_the_plan_classes_of_the_kit() {
    let scratch = observed();
    let server = serve(&scratch, "--tasks 1");
    let folder = format!("pulsefold_{}_windows_x86_64", env!("CARGO_PKG_VERSION"));
    server
        .shell(&format!(
            "mkdir {folder}; echo program > {folder}/pulsefold.exe"
        ))
        .ok();
    server
        .shell(&format!("\"$KIT\"/add_version.sh {folder}/"))
        .ok();
    server
        .shell("\"$KIT\"/add_version.sh bin")
        .fails(1, "is not named");

    fs::create_dir(scratch.path("volunteer")).unwrap();
    scratch.run("install --project-dir volunteer --no-gpu").ok();
    let app_info = scratch.text("volunteer/app_info.xml");
    let number: u32 = all(&app_info, "version_num")[0].parse().unwrap();
    for class in all(&scratch.text("work/boinc/plan_class_spec.xml"), "name") {
        let place = format!(
            "apps/pulsefold/{}.{:02}/windows_x86_64__{class}",
            number / 100,
            number % 100
        );
        let version = server.text(&format!("{place}/version.xml"));
        assert_eq!(all(&version, "api_version"), [boinc_api::API_VERSION]);
        assert_eq!(
            server.text(&format!("{place}/{}", all(&version, "physical_name")[0])),
            "program\n"
        );
    }
}

#[test]
fn condor_submit_accepts_the_submit_file_and_its_command_runs_the_task() {
    let Some(submit) = common::installed("condor/bin/condor_submit") else {
        return;
    };
    let scratch = observed();
    for (option, gpus) in [("--htcondor", true), ("--htcondor=cpu", false)] {
        scratch
            .run(&format!("split {option} {JOB} --tasks 3 --out work"))
            .ok();
        let mut command = Command::new(&submit);
        command
            .args(["-dry-run", "-", "pulsefold.sub"])
            .env("CONDOR_CONFIG", "ONLY_ENV");
        let ran = Ran::from(command.current_dir(scratch.path("work"))).ok();
        assert!(!ran.stderr.contains("WARNING"), "{}", ran.stderr);
        let values = |name: &str| -> Vec<String> {
            let lines = ran
                .stdout
                .lines()
                .filter_map(|line| line.strip_prefix(name)?.strip_prefix('='));
            lines
                .map(|value| value.trim_matches('"').to_owned())
                .collect()
        };
        assert_eq!(
            values("RequestGPUs").contains(&"1".into()),
            gpus,
            "{}",
            ran.stdout
        );
        assert_eq!(values("SuccessCheckpointExitCode"), ["85"]);
        assert_eq!(values("WhenToTransferOutput"), ["ON_SUCCESS"]);
        let folders = values("Iwd");
        assert!(
            folders
                .iter()
                .map(Path::new)
                .eq(&listing(&scratch.path("work/tasks")))
        );
        if !gpus {
            let mut job = Command::new(&values("Cmd")[0]);
            Ran::from(
                job.args(values("Args")[0].split(' '))
                    .current_dir(&folders[0]),
            )
            .ok();
            assert!(
                Path::new(&folders[0])
                    .join(&values("TransferOutput")[0])
                    .exists()
            );
        }
    }
}

/// The engine's own tests hold the forecast to measured peaks.
#[test]
fn the_memory_bound_covers_a_gpu_where_that_needs_more_than_the_cpu() {
    use pulsefold_engine::memory::{Usage, host_memory};

    let scratch = observed();
    let server = serve(&scratch, "--tasks 1 --htcondor");
    server.shell("\"$KIT\"/create_work.sh").ok();
    let bound = server.jobs()[0].number("rsc_memory_bound") as u64;
    let job = pulsefold_core::WorkUnit::from_xml(&scratch.read("work/job.xml"))
        .unwrap()
        .job;
    let [on_cpu, on_gpu] = [0, 1].map(|gpus| {
        host_memory(
            &job,
            Usage {
                threads: 4,
                gpus,
                ..Usage::default()
            },
        )
    });
    assert!(
        on_cpu + (128 << 20) < on_gpu && on_gpu < bound,
        "{on_cpu} {on_gpu} {bound}"
    );
    let request = format!("request_memory = {} MB", bound.div_ceil(1 << 20));
    assert!(scratch.text("work/pulsefold.sub").contains(&request));
}

#[test]
fn science_2_is_sent_to_no_program_of_the_first_release() {
    let scratch = observed();
    let server = serve(&scratch, "--tasks 1");
    let min_version = || server.sql("SELECT min_version FROM app");
    let add_version = |number: u32| {
        server.sql(&format!(
            "INSERT INTO app_version VALUES ({number}, 1, {number}, 1, 'mt', 0)"
        ))
    };
    server.sql("INSERT INTO platform VALUES (1, 'windows_x86_64')");
    add_version(100);
    let submit = || server.shell("\"$KIT\"/create_work.sh");
    submit().fails(1, "app versions of `pulsefold` cannot run science 2");

    add_version(200);
    let old = "mv bin/pulsefold new; echo '#!/bin/sh\necho pulsefold 0.1.0; [ $1 = --version ]' > bin/pulsefold";
    server.shell(&format!("{old}; chmod +x bin/pulsefold")).ok();
    submit().fails(1, "older than this kit");
    server
        .shell("./new campaign submit ../work")
        .fails(1, "bin/pulsefold cannot run science 2");
    assert!(server.jobs().is_empty());

    // The scheduler holds the anonymous platform to `min_version` too.
    server.shell("mv new bin/pulsefold").ok();
    submit().ok();
    assert!(server.root.join("reread_db").exists());
    assert_eq!(min_version(), "200\n");
    server.shell("xadd").ok();
    assert_eq!(min_version(), "200\n");
}

#[test]
fn a_split_of_the_first_release_can_be_submitted() {
    let scratch = observed();
    let server = serve(&scratch, "--tasks 1");
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/fixtures");
    let copy = format!(
        "cp -R \"$(dirname \"$(find '{}' -name split.json | sort | head -1)\")\" old",
        fixtures.display()
    );
    server
        .shell(&format!("{copy} && pulsefold campaign submit old"))
        .ok();
    assert_eq!(
        server.jobs().len(),
        listing(&server.root.join("old/tasks")).len()
    );
    assert_eq!(server.sql("SELECT min_version FROM app"), "100\n");
}
