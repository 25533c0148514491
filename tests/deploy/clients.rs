//! `install`, the operator's kit and `merge` with real BOINC clients, which run as user `boinc`.

use std::os::unix::fs::PermissionsExt;

use super::harness::{self, Client, Project, Work};
use super::opencl_double::{Card, Vendors};
use super::server::{Job, Server, all};
use super::*;

/// Runs `install` or `uninstall` for the client's project, named by its URL.
fn set_up(
    scratch: &Scratch,
    line: &str,
    project: &Project,
    client: &Client,
) -> std::process::Command {
    let mut command = scratch.command(&format!("{line} {} --data-dir", project.url()));
    command.arg(client.dir());
    command
}

/// The work unit that the server makes of a call of `create_work` and its templates.
fn work_of(server: &Server, job: &Job) -> Work {
    let inputs = server.text(&job.options["wu_template"]);
    let outputs = server.text(&job.options["result_template"]);
    let bounds = ["fpops_est", "fpops_bound", "memory_bound", "disk_bound"];
    let [estimate, operations, memory, disk] =
        bounds.map(|name| job.number(&format!("rsc_{name}")));
    let mut work = Work::new(&job.options["wu_name"], &job.options["appname"])
        .bounds(estimate, operations, memory, disk)
        .output(all(&outputs, "open_name")[0]);
    for ((file, open_name), info) in job
        .files
        .iter()
        .zip(all(&inputs, "open_name"))
        .zip(all(&inputs, "file_info"))
    {
        let (_, passed_on) = info.split_once("</number>").unwrap();
        work = work.named_input(
            open_name,
            name_of(Path::new(file)),
            server.root.join(file),
            passed_on,
        );
    }
    work
}

#[test]
fn a_split_on_a_cpu_and_a_gpu_gives_what_one_search_gives() {
    let Some(project) = Project::start().filter(|_| harness::is_root()) else {
        return;
    };
    let Some(vendors) = Vendors::new() else {
        return;
    };
    let driver = vendors.add("amd", Card::radeon_rv770());
    let scratch = observed();
    scratch
        .run(&format!("split {JOB} --tasks 3 --out work"))
        .ok();
    let server = Server::new(scratch.path("project"), &scratch.path("work"));
    server.shell("\"$KIT\"/create_work.sh").ok();
    let jobs = server.jobs();

    let (mut cpu, mut gpu) = (project.client(), project.client());
    cpu.run_as_boinc();
    gpu.run_as_boinc().detect_gpus(vendors.env());
    Ran::from(&mut set_up(
        &scratch,
        "install --no-gpu --threads 2",
        &project,
        &cpu,
    ))
    .ok();
    let said = Ran::from(
        set_up(
            &scratch,
            "install --no-cpu --tasks-per-gpu 2",
            &project,
            &gpu,
        )
        .envs(vendors.env()),
    )
    .ok();
    assert!(said.stdout.contains("opencl_ati"), "{}", said.stdout);
    for job in &jobs {
        cpu.send(work_of(&server, job));
        gpu.send(work_of(&server, job).on_gpu());
    }
    cpu.start();
    gpu.start();

    for job in &jobs {
        let name = &job.options["wu_name"];
        let on_cpu = cpu.report(name).ok().says("2 threads").output("result");
        let on_gpu = gpu.report(name).ok().says("RV770").output("result");
        let (first, second) = (
            server.upload(job, 0, &on_cpu),
            server.upload(job, 1, &on_gpu),
        );
        server.init(&first).ok();
        server.init(&second).ok();
        server.compare(&first, &second).ok();
        server.assimilate(&second).ok();
    }
    assert!(driver.count("launch") > 0);
    fs::remove_dir_all(server.root.join("upload")).unwrap();
    server
        .shell("bin/pulsefold merge ../work pulsefold/*/results --out ../merged")
        .ok();
    scratch
        .run(&format!("search {JOB} --backend cpu --out searched"))
        .ok();
    assert!(scratch.text("merged/candidates.csv").contains("\n1.23"));
    for name in [
        "result",
        "peaks.csv",
        "clusters.csv",
        "candidates.csv",
        "report.html",
    ] {
        let [merged, searched] =
            ["merged", "searched"].map(|out| scratch.read(&format!("{out}/{name}")));
        assert!(merged == searched, "{name}");
    }

    for client in [&cpu, &gpu] {
        let (log, data) = (client.log(), name_of(Path::new(&jobs[0].files[1])));
        assert!(
            log.contains("Found app_config.xml")
                && !log.contains("[error]")
                && !log.contains("in app_config.xml"),
            "{log}"
        );
        assert_eq!(
            log.matches(&format!("Finished download of {data}")).count(),
            1,
            "{log}"
        );
        assert!(
            client.project_dir().join(data).exists(),
            "the data file is sticky"
        );
    }
    let again = Ran::from(&mut set_up(&scratch, "install --no-gpu", &project, &cpu)).ok();
    assert!(
        again.stdout.contains("Nothing to change"),
        "{}",
        again.stdout
    );
}

/// Puts a program into the project's folder that ends at once, with success.
fn add_other_program(client: &Client) {
    let program = client.project_dir().join("other_7");
    fs::write(
        &program,
        "#!/bin/sh\necho the other app ran >&2\necho 0 > boinc_finish_called\n",
    )
    .unwrap();
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
}

const OTHER_APP: &str = "<app>\n<name>other</name>\n</app>\n\
    <file_info>\n<name>other_7</name>\n<executable/>\n<status>1</status>\n</file_info>\n\
    <app_version>\n<app_name>other</app_name>\n<version_num>7</version_num>\n\
    <file_ref>\n<file_name>other_7</file_name>\n<main_program/>\n</file_ref>\n</app_version>\n";

#[test]
fn another_app_in_an_ill_formed_app_info_still_runs() {
    let Some(project) = Project::start() else {
        return;
    };
    let (scratch, mut client) = (observed(), project.client());
    add_other_program(&client);
    let original = [
        b"\xef\xbb\xbf<app_info>\r\n<!-- R&D caf\xe9 -->\r\n",
        OTHER_APP.as_bytes(),
    ]
    .concat();
    let app_info = client.project_dir().join("app_info.xml");
    fs::write(&app_info, &original).unwrap();
    scratch
        .run_on("install --no-gpu --project-dir", client.project_dir())
        .ok();

    scratch
        .run(&format!("split {JOB} --tasks 1 --out work"))
        .ok();
    let task = listing(&scratch.path("work/tasks")).remove(0);
    client
        .send(Work::new("theirs", "other"))
        .send(Work::pulsefold("ours", &task))
        .start();
    client.report("theirs").ok().says("the other app ran");
    client.report("ours").ok().output("result");
    let state = || fs::read_to_string(client.dir().join("client_state.xml")).ok();
    client.wait_for("an empty queue", || {
        state().filter(|text| !text.contains("<result>"))
    });
    client.quit();
    scratch
        .run_on("uninstall --project-dir", client.project_dir())
        .ok();
    assert_eq!(fs::read(app_info).unwrap(), original);
}

#[test]
fn the_sample_files_work_by_hand() {
    let Some(project) = Project::start() else {
        return;
    };
    let (scratch, mut client) = (observed(), project.client());
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("app_info");
    for file in [
        samples.join("app_info.xml"),
        samples.join("app_config.xml"),
        common::PROGRAM.into(),
    ] {
        fs::copy(&file, client.project_dir().join(name_of(&file))).unwrap();
    }
    scratch
        .run(&format!("split {JOB} --tasks 9 --out work"))
        .ok();
    client
        .send(Work::pulsefold(
            "ours",
            &listing(&scratch.path("work/tasks"))[0],
        ))
        .start();
    client.report("ours").ok().output("result");
    assert!(
        client.log().contains("Found app_config.xml")
            && !client.log().contains("in app_config.xml")
    );
}

#[test]
fn a_task_that_was_queued_for_the_projects_own_app_survives() {
    let Some(project) = Project::start() else {
        return;
    };
    let (scratch, mut client) = (Scratch::new(), project.client());
    add_other_program(&client);
    let queue = format!(
        "</project>\n{}<workunit>\n<name>queued</name>\n<app_name>other</app_name>\n\
         <version_num>7</version_num>\n<rsc_fpops_est>1e9</rsc_fpops_est>\n\
         <rsc_fpops_bound>1e18</rsc_fpops_bound>\n<rsc_disk_bound>1e9</rsc_disk_bound>\n</workunit>\n\
         <result>\n<name>{}</name>\n<wu_name>queued</wu_name>\n<state>2</state>\n\
         <platform>{}</platform>\n<version_num>7</version_num>\n\
         <report_deadline>4e9</report_deadline>\n<suspended_via_gui/>\n</result>\n",
        OTHER_APP.replace("<status>", "<url>http://127.0.0.1/other_7</url>\n<status>"),
        client.result_name("queued"),
        if cfg!(target_arch = "x86_64") {
            "x86_64-pc-linux-gnu"
        } else {
            "aarch64-unknown-linux-gnu"
        },
    );
    let path = client.dir().join("client_state.xml");
    fs::write(
        &path,
        fs::read_to_string(&path)
            .unwrap()
            .replace("</project>\n", &queue),
    )
    .unwrap();

    // `install` meets a running client, and a state file that this client wrote.
    client.start();
    let rewritten = || {
        fs::read_to_string(&path)
            .ok()
            .filter(|text| text.contains("<host_info>"))
    };
    client.wait_for("the state file", rewritten);
    let said = Ran::from(&mut set_up(&scratch, "install --no-gpu", &project, &client))
        .ok()
        .stdout;
    assert!(
        said.contains("other 0.07 is carried over") && said.contains("restart BOINC"),
        "{said}"
    );
    client.quit();
    client.start().wait_for_log("using anonymous platform");
    client.quit();
    Ran::from(&mut set_up(&scratch, "uninstall", &project, &client)).fails(1, "1 of other");
    client.start().task("queued", "resume");
    client.report("queued").ok().says("the other app ran");
}
