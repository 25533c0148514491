//! A campaign on a stand-in server, with this process as the volunteers.

use std::process::Stdio;

use serde_json::{Value, json};

use super::server::{Job, Server};
use super::setup::{set_up, with_releases};
use super::*;

const SEARCH: &str = "--dm 40:60:10 --Pmin 1 --Pmax 1.5 --fold 1";
/// BOINC's `error_mask` after too many errors, and after an operator has cancelled a work unit.
const TOO_MANY_ERRORS: u32 = 2;
const CANCELLED: u32 = 16;

struct Campaign {
    scratch: Scratch,
    server: Server,
}

impl Campaign {
    /// A project that is set up with `options`, and `count` observations in `beams/` beside it.
    fn new(count: usize, options: &str) -> Campaign {
        let scratch = Scratch::new();
        fs::create_dir(scratch.path("beams")).unwrap();
        for seed in 1..=count {
            let band = "--nsamples 8192 --tsamp 0.004 --nchans 16";
            let pulsar = format!("--period 1.{seed}5 --dm 50 --snr 25 --seed {seed}");
            scratch
                .run(&format!("simulate beams/b{seed}.fil {band} {pulsar}"))
                .ok();
        }
        let server = with_releases(&scratch);
        set_up(&server, options).ok();
        Campaign { scratch, server }
    }

    fn run(&self, words: &str) -> Ran {
        self.server.shell(&format!("pulsefold campaign {words}"))
    }

    fn add(&self, more: &str) -> Ran {
        self.run(&format!("add ../beams {SEARCH} --tasks 2 {more}"))
    }

    fn pass(&self) {
        self.run("run --once").ok();
    }

    fn status(&self) -> Value {
        serde_json::from_str(&self.run("status --json").ok().stdout).unwrap()
    }

    /// How many beams, or tasks, are waiting, running, failed and done.
    fn counts(&self, kind: &str) -> [u64; 4] {
        let status = self.status();
        ["waiting", "running", "failed", "done"].map(|state| status[kind][state].as_u64().unwrap())
    }

    /// Computes a work unit from its downloads, and has the daemons validate and assimilate it.
    fn compute(&self, job: &Job) {
        let slot = Scratch::new();
        for (file, name) in job.files.iter().zip(["workunit.xml", "data"]) {
            fs::copy(self.server.root.join(file), slot.path(name)).unwrap();
        }
        slot.run("task --backend cpu --threads 1").ok();
        let upload = self.server.upload(job, 0, &slot.read("result"));
        self.server.init(&upload).ok();
        self.server.assimilate(&upload).ok();
        self.server.close(job, 0);
    }

    fn compute_all(&self) {
        self.server
            .open_jobs()
            .iter()
            .for_each(|job| self.compute(job));
    }

    fn table(&self) -> Vec<BTreeMap<String, String>> {
        let path = self.server.root.join("pulsefold/campaign/candidates.csv");
        let rows = csv::Reader::from_path(path).unwrap().into_deserialize();
        rows.map(Result::unwrap).collect()
    }

    /// Checks that each of `count` beams has what `search` gives, once, and that no data is left.
    fn assert_finished(&self, count: usize, options: &str) {
        assert_eq!(self.counts("beams"), [0, 0, 0, count as u64]);
        let table = self.table();
        let unflagged = table.iter().take_while(|row| row["flag"].is_empty());
        let snrs = unflagged.map(|row| -row["snr"].parse::<f64>().unwrap());
        assert!(snrs.is_sorted(), "{table:?}");
        assert!(table.iter().all(|row| row["beams"] == "1"), "{table:?}");
        for number in 1..=count {
            let (file, out) = (format!("b{number}.fil"), format!("searched{number}"));
            let search =
                format!("search beams/{file} {SEARCH} {options} --backend cpu --out {out}");
            self.scratch.run(&search).ok();
            let mut rows: Vec<_> = table
                .iter()
                .filter(|row| row["file"].ends_with(&file))
                .collect();
            rows.sort_by_key(|row| row["rank"].parse::<usize>().unwrap());
            let folder = self
                .server
                .root
                .join("pulsefold/campaign")
                .join(&rows[0]["folder"]);
            assert_eq!(snapshot(&folder), snapshot(&self.scratch.path(&out)));
            let own = self.scratch.text(&format!("{out}/candidates.csv"));
            let periods = own
                .lines()
                .skip(1)
                .map(|line| line.split(',').next().unwrap());
            assert!(rows.iter().map(|row| &row["period"]).eq(periods));
            assert!(rows[0]["period"].starts_with(&format!("1.{number}")));
        }
        for pattern in ["*.data*", "data", "*.result"] {
            assert_eq!(self.server.find(pattern), [""; 0]);
        }
    }
}

#[test]
fn beams_go_from_add_to_the_joint_table_as_the_queue_allows() {
    let campaign = Campaign::new(3, "--queue 3");
    let server = &campaign.server;
    campaign.scratch.write("my.zaplist", "0.3 0.01\n");
    let said = campaign
        .add("--zap ../my.zaplist --mask-channels 0,5:6")
        .ok()
        .stdout;
    assert!(
        said.starts_with("added 3 beams (1:3): about 6 tasks"),
        "{said}"
    );
    campaign
        .add("--zap ../my.zaplist --mask-channels 0,5:6")
        .ok()
        .says("already");
    // The campaign has its own copy.
    fs::rename(
        campaign.scratch.path("my.zaplist"),
        campaign.scratch.path("kept.zaplist"),
    )
    .unwrap();
    assert_eq!(campaign.status()["seconds_left"], Value::Null);

    campaign.pass();
    campaign.pass();
    assert_eq!(campaign.counts("beams"), [1, 2, 0, 0]);
    let jobs = server.jobs();
    assert_eq!(
        jobs.iter()
            .map(|job| &job.options["batch"])
            .collect::<Vec<_>>(),
        ["1", "1", "2", "2"]
    );
    let data = server.root.join(&jobs[0].files[1]).metadata().unwrap();
    assert_eq!(data.nlink(), 3, "the download and both tasks are one file");
    assert!(!server.releases(&jobs[0].files[1]));

    // Volunteers take every replica of the first beam.
    server.sql(
        "INSERT INTO result (workunitid, server_state) SELECT id, 4 FROM workunit WHERE batch = 1",
    );
    assert_eq!(campaign.counts("tasks"), [4, 2, 0, 0]);
    campaign.pass();
    assert_eq!(campaign.counts("beams"), [0, 3, 0, 0]);
    assert!(server.releases(&jobs[0].files[1]) && !server.releases(&jobs[2].files[1]));

    campaign.compute(&jobs[0]);
    campaign.compute(&jobs[1]);
    campaign.pass();
    assert_eq!(campaign.counts("tasks"), [4, 0, 0, 2]);
    assert_eq!(server.find("*.data").len(), 2);
    let status = campaign.status();
    let [rate, left] = ["tasks_per_day", "seconds_left"].map(|key| status[key].as_f64().unwrap());
    assert!((rate * left / 86_400.0 - 4.0).abs() < 1e-9, "{status}");

    campaign.compute_all();
    campaign.pass();
    campaign.assert_finished(3, "--zap kept.zaplist --mask-channels 0,5:6");
    assert_eq!(server.sql("SELECT DISTINCT state FROM batch"), "4\n");
    assert!(
        server
            .jobs()
            .iter()
            .all(|job| server.releases(&job.files[1]))
    );
    let text = campaign.run("status").ok().stdout;
    assert!(
        text.contains("\ntasks               0         0         0         6\n"),
        "{text}"
    );
}

#[test]
fn only_what_has_failed_for_good_is_sent_again() {
    let campaign = Campaign::new(1, "");
    let server = &campaign.server;
    campaign.add("").ok();
    campaign.pass();
    let first = server.jobs();
    for attempt in 1..=2 {
        server.close(&server.open_jobs()[0], TOO_MANY_ERRORS);
        campaign.pass();
        let again = format!("{}_again{attempt}", first[0].name());
        assert!(
            server
                .open_jobs()
                .iter()
                .map(Job::name)
                .eq([&again, first[1].name()])
        );
    }
    server.close(&server.open_jobs()[0], TOO_MANY_ERRORS);
    campaign.pass();
    assert_eq!(campaign.counts("tasks"), [1, 0, 1, 0]);
    campaign.compute_all();
    campaign.pass();
    assert_eq!(campaign.counts("beams"), [0, 0, 1, 0]);
    assert_eq!(server.find("*.data"), [""; 0]);
    assert_eq!(
        campaign.status()["failures"][0]["why"],
        json!("1 task was cancelled, or failed 3 times")
    );

    // A cancelled task is not sent again by itself, and a retry keeps the results so far.
    campaign.run("retry 2").fails(1, "there is no beam 2");
    campaign.run("retry").ok();
    campaign.pass();
    assert_eq!(server.open_jobs().len(), 1);
    server.close(&server.open_jobs()[0], CANCELLED);
    campaign.pass();
    assert_eq!(campaign.counts("tasks"), [0, 0, 1, 1]);
    campaign.run("retry 1").ok();
    campaign.pass();
    campaign.compute_all();

    // A result that rots on the server's disk is computed again.
    fs::write(server.root.join(&server.find("*0001.result")[0]), "rot").unwrap();
    campaign.pass();
    campaign.pass();
    assert_eq!(
        server.open_jobs()[0].name(),
        format!("{}_again1", first[1].name())
    );
    campaign.compute_all();
    campaign.pass();
    campaign.assert_finished(1, "");
}

#[test]
fn a_bad_file_or_a_server_in_trouble_loses_no_beam() {
    let campaign = Campaign::new(2, "--max-disk 0.00001");
    let (scratch, server) = (&campaign.scratch, &campaign.server);
    campaign
        .add("--Pmin 2")
        .fails(2, "no observation can be searched");
    scratch.write("beams/empty.fil", "");
    campaign.add("").fails(1, "empty.fil: the file is empty");
    assert_eq!(campaign.counts("beams"), [2, 0, 0, 0]);

    campaign.run("run --once").fails(1, "--max-disk");
    assert!(campaign.run("status").ok().stdout.contains("cannot start"));
    campaign.run("setup --app other").fails(1, "cannot change");
    let one_beam = campaign
        .run(&format!("add ../beams/b1.fil {SEARCH} --tasks 2"))
        .ok();
    assert!(one_beam.stdout.starts_with("added 0 beams"));
    campaign.run("setup --max-disk 0.0002").ok();
    server.shell("touch database_down").ok();
    campaign.run("run --once").fails(1, "Can't connect");
    server.shell("rm database_down; mv ../beams/b2.fil ..").ok();
    campaign.pass();
    assert_eq!(campaign.counts("beams"), [1, 1, 0, 0]);

    campaign.compute_all();
    campaign.pass();
    assert_eq!(campaign.counts("beams"), [0, 0, 1, 1]);
    assert!(
        campaign
            .run("status")
            .ok()
            .stdout
            .contains("b2.fil: cannot read")
    );
    server
        .shell("mv ../b2.fil ../beams; pulsefold campaign retry")
        .ok();
    campaign.pass();
    campaign.compute_all();
    campaign.pass();
    campaign.assert_finished(2, "");
}

#[test]
fn a_daemon_that_is_killed_anywhere_sends_and_lists_nothing_twice() {
    let campaign = Campaign::new(2, "--queue 1");
    campaign.add("").ok();
    let (mut random, mut kills) = (fastrand::Rng::with_seed(15), 0);
    while campaign.counts("beams")[3] < 2 {
        // One kill comes at a call of a tool, and one at a random time.
        let when = ["before", "after"][random.usize(..2)];
        let call = format!("kill_{when}_{}", random.usize(1..14));
        let line = format!(
            "touch {call}; pulsefold campaign run --once; code=$?; rm -f kill_*; exit $code"
        );
        kills += usize::from(campaign.server.shell(&line).code != Some(0));
        let mut command = campaign
            .server
            .command("exec pulsefold campaign run --once");
        let mut daemon = command.stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..400)));
        daemon.kill().unwrap();
        daemon.wait().unwrap();
        if let Some(job) = campaign.server.open_jobs().first() {
            campaign.compute(job);
        }
    }
    campaign.pass();
    assert!(kills > 0);
    assert_eq!(campaign.server.jobs().len(), 4);
    campaign.assert_finished(2, "");
}

#[test]
fn the_steps_of_a_merge_can_each_be_the_last() {
    let campaign = Campaign::new(1, "");
    let server = &campaign.server;
    campaign.add("").ok();
    campaign.pass();
    campaign.compute_all();
    server.shell("cp -a pulsefold before").ok();
    campaign.pass();
    let journal = server.text("pulsefold/campaign/journal");
    let table = server.text("pulsefold/campaign/candidates.csv");

    // The table has half of its row, or all of it, and the journal lacks the line that says so.
    let merged = journal.find("{\"merged\"").unwrap();
    for (journal_len, table_len) in [(merged, table.len() - 20), (merged + 9, table.len())] {
        server.shell("rm -r pulsefold; cp -a before pulsefold").ok();
        let folder = server.root.join("pulsefold/campaign");
        fs::write(folder.join("journal"), &journal[..journal_len]).unwrap();
        fs::write(folder.join("candidates.csv"), &table[..table_len]).unwrap();
        campaign.pass();
        assert_eq!(server.text("pulsefold/campaign/candidates.csv"), table);
        assert_eq!(campaign.counts("beams"), [0, 0, 0, 1]);
    }
}

#[test]
fn there_is_one_daemon_and_it_obeys_stop() {
    let campaign = Campaign::new(0, "");
    let mut daemon = campaign
        .server
        .command("exec pulsefold campaign run")
        .spawn()
        .unwrap();
    while campaign.status()["daemon_running"] != json!(true) {
        assert!(daemon.try_wait().unwrap().is_none());
    }
    campaign.run("run --once").fails(1, "running already");
    campaign.server.shell("touch stop_daemons").ok();
    assert!(daemon.wait().unwrap().success());
    assert_eq!(campaign.status()["daemon_running"], json!(false));
}

#[test]
fn the_series_in_a_folder_can_be_one_beam() {
    let campaign = Campaign::new(0, "");
    fs::create_dir(campaign.scratch.path("beams/=a b")).unwrap();
    for dm in [10, 20] {
        let line =
            format!("simulate {dm}.inf --nsamples 8192 --tsamp 0.004 --dm {dm} --period 1.25");
        let mut command = campaign.scratch.command(&line);
        Ran::from(command.current_dir(campaign.scratch.path("beams/=a b"))).ok();
    }
    campaign
        .run("add --as-one ../beams/* --Pmin 1 --Pmax 1.5 --tasks 2")
        .ok();
    campaign.pass();
    assert_eq!(campaign.server.find("*.data").len(), 2);
    campaign.compute_all();
    campaign.pass();
    assert_eq!(campaign.counts("beams"), [0, 0, 0, 1]);
    assert!(campaign.table()[0]["file"].ends_with("/beams/=a b/10.inf"));
    assert_eq!(campaign.server.find("*.data"), [""; 0]);
}

#[test]
fn a_beam_that_is_too_large_or_dropped_holds_up_no_other() {
    let campaign = Campaign::new(2, "--max-disk 0.0003");
    let server = &campaign.server;
    let large = "simulate beams/a.fil --nsamples 32768 --tsamp 0.004 --nchans 16";
    campaign.scratch.run(large).ok();
    campaign.add("").ok();
    campaign
        .run("run --once")
        .fails(1, "pf000001-a cannot start");
    assert_eq!(campaign.counts("beams"), [1, 2, 0, 0]);

    server.shell("touch database_down").ok();
    assert!(
        campaign.status()["problems"]
            .to_string()
            .contains("Can't connect")
    );
    server.shell("rm database_down").ok();
    campaign.run("drop 1:2").ok();
    campaign.run("retry").ok();
    campaign.pass();
    assert_eq!(campaign.counts("beams"), [0, 1, 0, 0]);
    let masks = server.sql("SELECT error_mask FROM workunit ORDER BY name");
    assert_eq!(
        (&*masks, server.find("*.data").len()),
        ("16\n16\n0\n0\n", 1)
    );
}

#[test]
fn moved_and_damaged_folders_cost_no_beam_and_repeat_none() {
    let mut campaign = Campaign::new(2, "--queue 1");
    campaign.scratch.write("kept", "0.3 0.01\n");
    let add = format!(
        "cat ../kept | pulsefold campaign add ../beams {SEARCH} --tasks 2 --zap /dev/stdin"
    );
    campaign.server.shell(&add).ok();
    campaign.pass();
    campaign
        .server
        .shell("mv ../beams ../disk; ln -s disk ../beams; mv \"$PWD\" ../moved")
        .ok();
    campaign.server.root = campaign.scratch.path("moved");
    let server = &campaign.server;
    server.shell(&add).ok().says("already");
    campaign.compute(&server.jobs()[0]);

    server.shell("rm -r pulsefold/campaign/splits").ok();
    server.close(&server.jobs()[1], TOO_MANY_ERRORS);
    for _ in 0..4 {
        campaign.pass();
        campaign.compute_all();
    }
    campaign.assert_finished(2, "--zap kept");

    let table = server.text("pulsefold/campaign/candidates.csv");
    server.shell("rm pulsefold/campaign/candidates.csv").ok();
    campaign.pass();
    assert_eq!(server.text("pulsefold/campaign/candidates.csv"), table);
}

#[test]
fn the_joint_table_marks_a_signal_in_every_beam_and_spares_a_known_pulsar() {
    let campaign = Campaign::new(0, "");
    for seed in 1..=4 {
        let signals = format!("--period 1.1,1.37 --snr 30,15 --dm 50 --seed {seed}");
        let line = format!("simulate beams/{seed}.tim --nsamples 16384 --tsamp 0.004 {signals}");
        campaign.scratch.run(&line).ok();
    }
    campaign
        .scratch
        .write("known", "NAME P0 DM\nB1 1.37000 50\n");
    let add = "add ../beams --science 2 --Pmin 1 --Pmax 1.5 --fold 0 --tasks 1";
    campaign.run(&format!("{add} --catalogue ../known")).ok();
    fs::remove_file(campaign.scratch.path("known")).unwrap();
    campaign.pass();
    campaign.compute_all();
    campaign.pass();
    let table = campaign.table();
    let marks = |row: &BTreeMap<String, String>| {
        ["known", "beams", "interference"].map(|column| row[column].clone())
    };
    let expected = [[["B1", "4", ""]; 4], [["", "4", "beams"]; 4]].concat();
    assert_eq!(Vec::from_iter(table.iter().map(marks)), expected);
}
