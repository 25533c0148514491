//! `install` and `uninstall` on folders as volunteers have them. The real client reads what they
//! write in `clients`.

use std::os::unix::fs::{PermissionsExt, chown, symlink};

use super::server::all;
use super::*;

const PROJECT: &str = "data/projects/example.org_pulsars";
const INSTALL: &str = "install https://example.org/pulsars/ --data-dir data --no-gpu";
const UNINSTALL: &str = "uninstall example.org/pulsars --data-dir data";

struct Volunteer(Scratch);

impl Volunteer {
    fn new() -> Volunteer {
        let scratch = Scratch::new();
        fs::create_dir_all(scratch.path(PROJECT)).unwrap();
        Volunteer(scratch)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path(PROJECT).join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    fn files(&self) -> BTreeMap<String, (blake3::Hash, u32, u32)> {
        snapshot(&self.path(""))
    }

    /// A state file in which another project has a task too.
    fn state(&self, ours: &str) {
        let project = |url| format!("<project>\n<master_url>{url}</master_url>\n</project>\n");
        let text = format!(
            "<client_state>\n{}{ours}{}{}<platform_name>test</platform_name>\n</client_state>\n",
            project("http://example.org/pulsars/"),
            project("http://example.org/other/"),
            task("pulsefold", 1, "elsewhere"),
        );
        self.0.write("data/client_state.xml", text);
    }

    /// Each version in app_info.xml as "app number class program".
    fn versions(&self) -> Vec<String> {
        let describe = |version: &str| {
            let fields = ["app_name", "version_num", "plan_class", "file_name"];
            let words = fields.map(|name| all(version, name).first().copied().unwrap_or("-"));
            let ours =
                |word: &str| word.starts_with(concat!("pulsefold_", env!("CARGO_PKG_VERSION")));
            words
                .map(|word| if ours(word) { "ours" } else { word })
                .join(" ")
        };
        all(&self.text("app_info.xml"), "app_version")
            .into_iter()
            .map(describe)
            .collect()
    }

    #[track_caller]
    fn assert_up_to_date(&self) {
        let again = self.0.run(INSTALL).ok();
        assert!(again.stdout.contains("Nothing to change"));
    }

    fn install_twice(&self) -> Ran {
        let first = self.0.run(INSTALL).ok();
        let after = self.files();
        self.assert_up_to_date();
        assert_eq!(self.files(), after);
        first
    }
}

fn version(app: &str, number: u32, class: &str, program: &str) -> String {
    format!(
        "<app>\n<name>{app}</name>\n</app>\n<file_info>\n<name>{program}</name>\n<executable/>\n\
         </file_info>\n<app_version>\n<app_name>{app}</app_name>\n<version_num>{number}</version_num>\n\
         <plan_class>{class}</plan_class>\n<file_ref>\n<file_name>{program}</file_name>\n\
         <main_program/>\n</file_ref>\n</app_version>\n"
    )
}

fn task(app: &str, number: u32, class: &str) -> String {
    let name = format!("{app}{number}{class}");
    format!(
        "<workunit>\n<name>{name}</name>\n<app_name>{app}</app_name>\n<file_ref>\n\
         <file_name>{name}.xml</file_name>\n<open_name>workunit.xml</open_name>\n</file_ref>\n\
         </workunit>\n<result>\n<name>{name}_0</name>\n<platform>test</platform>\n\
         <version_num>{number}</version_num>\n<plan_class>{class}</plan_class>\n\
         <stderr_out><![CDATA[</result><project>]]></stderr_out>\n<wu_name>{name}</wu_name>\n</result>\n"
    )
}

/// This release has the BOINC version number 200, as the sample app_info.xml does.
const OURS: &str = "pulsefold 200 mt ours";

#[test]
fn a_fresh_folder_is_set_up_for_its_owner_and_emptied_again() {
    let volunteer = Volunteer::new();
    // Only root can give a folder away; for anyone else the owner is the test's own account.
    let _ = chown(volunteer.path(""), Some(4321), Some(4321));
    let shown = volunteer.0.run(&format!("{INSTALL} --dry-run")).ok().stdout;
    assert!(shown.contains("+        <api_version>7."), "{shown}");
    assert!(volunteer.files().is_empty());

    assert!(
        volunteer
            .install_twice()
            .stdout
            .contains("Next: start BOINC")
    );
    assert_eq!(volunteer.versions(), [OURS]);
    assert_eq!(volunteer.text("pulsefold_cmdline.txt"), "");
    let app_info = volunteer.text("app_info.xml");
    let program = all(&app_info, "file_name")[0];
    let owner = volunteer.path("").metadata().unwrap().uid();
    for (name, (_, mode, uid)) in volunteer.files() {
        assert_eq!(
            (mode & 0o757, uid),
            (if name == program { 0o755 } else { 0o644 }, owner),
            "{name}"
        );
    }
    Ran::from(std::process::Command::new(volunteer.path(program)).arg("--version")).ok();

    volunteer.0.run(&format!("{UNINSTALL} --dry-run")).ok();
    assert_eq!(volunteer.files().len(), 5);
    volunteer.0.run(UNINSTALL).ok();
    assert!(volunteer.files().is_empty());
    assert!(
        volunteer
            .0
            .run(UNINSTALL)
            .ok()
            .stdout
            .contains("Nothing to change")
    );
}

#[test]
fn another_app_survives_in_any_encoding_and_state_of_repair() {
    let other = version("other", 7, "", "other_7");
    let clean = format!("<app_info>\n<!-- café R&D <app> -->\n{other}</app_info>\n");
    let utf16 = |bom: &str, order: fn(u16) -> [u8; 2]| -> Vec<u8> {
        format!("{bom}{clean}")
            .encode_utf16()
            .flat_map(order)
            .collect()
    };
    let ansi: Vec<u8> = clean
        .replace('\n', "\r\n")
        .chars()
        .map(|letter| letter as u8)
        .collect();
    let forms = [
        (ansi, ""),
        (
            format!("\u{feff}<?xml version=\"1.0\"?>\n{clean}").into(),
            "byte order mark",
        ),
        (utf16("\u{feff}", u16::to_le_bytes), "UTF-16"),
        (utf16("", u16::to_be_bytes), "UTF-16"),
        (clean.replace('\n', "").into(), ""),
        (
            clean.replace("</app_info>", "\0\0\0").into(),
            "missing </app_info>",
        ),
        (clean.replace("<app_info>", "").into(), "missing <app_info>"),
        (
            clean.replace("</app_version>", "").into(),
            "has no </app_version>",
        ),
    ];
    for (bytes, warning) in forms {
        let volunteer = Volunteer::new();
        volunteer.write("other_7", "");
        volunteer.write("app_info.xml", &bytes);
        volunteer.write("app_info.xml.bak", "the volunteer's own backup");
        fs::set_permissions(
            volunteer.path("app_info.xml"),
            fs::Permissions::from_mode(0o640),
        )
        .unwrap();
        let before = volunteer.files();
        volunteer.install_twice().says(warning);
        assert_eq!(volunteer.versions(), [OURS, "other 7  other_7"]);
        let now = fs::read(volunteer.path("app_info.xml")).unwrap();
        if warning == "UTF-16" {
            assert!(volunteer.text("app_info.xml").contains("café R&D"));
        }
        if warning.is_empty() {
            let end_of_root = bytes
                .windows(10)
                .position(|tag| tag == b"<app_info>")
                .unwrap()
                + 10;
            assert!(now.ends_with(&bytes[end_of_root..]));
        }
        assert_eq!(
            fs::read(volunteer.path("app_info.xml.bak2")).unwrap(),
            bytes
        );
        volunteer.0.run(UNINSTALL).ok();
        assert_eq!(volunteer.files(), before);
    }
}

#[test]
fn the_versions_that_queued_tasks_need_are_kept() {
    let volunteer = Volunteer::new();
    let stock = [
        version("other", 7, "", "other_7"),
        version("idle", 1, "", "idle_1"),
        version("pulsefold", 80, "mt", "old_80"),
        version("pulsefold", 90, "mt", "old_90"),
        version("pulsefold", 95, "mt", "old_90"),
    ];
    let tasks = [
        ("other", 7, ""),
        ("pulsefold", 80, "mt"),
        ("pulsefold", 90, "mt"),
        ("pulsefold", 90, "opencl_ati"),
    ];
    volunteer.state(
        &(stock.concat()
            + &tasks
                .map(|(app, number, class)| task(app, number, class))
                .concat()),
    );
    for name in ["idle_1", "old_80", "old_90"] {
        volunteer.write(name, "");
    }
    volunteer.write(
        "pulsefold80mt.xml",
        "a work unit of another science version",
    );
    let before = volunteer.files();
    volunteer
        .0
        .run(INSTALL)
        .fails(1, "would discard queued tasks (1 of other)");
    assert_eq!(volunteer.files(), before);

    volunteer.write("other_7", "");
    volunteer
        .install_twice()
        .says("0.90 opencl_ati is kept for its tasks, so that processor still gets work");
    let kept = ["pulsefold 90 mt ours", "pulsefold 90 opencl_ati ours", OURS];
    let carried = [
        "other 7  other_7",
        "idle 1  idle_1",
        "pulsefold 80 mt old_80",
    ];
    assert_eq!(volunteer.versions(), [kept, carried].concat());
    assert_eq!(all(&volunteer.text("app_info.xml"), "type"), ["ATI"]);

    volunteer.state(&task("pulsefold", 200, "mt"));
    volunteer.install_twice();
    assert_eq!(volunteer.versions(), [OURS, carried[0], carried[1]]);
    volunteer
        .0
        .run(UNINSTALL)
        .fails(1, "would discard queued tasks (1 of pulsefold)");
    volunteer
        .0
        .run(&format!("{UNINSTALL} --force"))
        .ok()
        .says("will discard");
    assert!(!volunteer.path("app_info.xml").exists());
}

#[test]
fn when_the_queue_cannot_be_read_nothing_is_dropped() {
    let volunteer = Volunteer::new();
    volunteer
        .0
        .write("data/client_state.xml", "<client_state>\n<proj");
    volunteer
        .0
        .run(INSTALL)
        .fails(1, "client_state.xml is damaged");
    let old = version("pulsefold", 90, "mt", "gone")
        .replace("<file_ref>", "<cmdline>-tt 20</cmdline><file_ref>");
    volunteer.write("app_info.xml", format!("<app_info>{old}</app_info>"));
    volunteer.install_twice();
    assert_eq!(volunteer.versions(), ["pulsefold 90 mt ours", OURS]);
    assert_eq!(
        all(&volunteer.text("app_info.xml"), "cmdline"),
        ["-tt 20"; 2]
    );
}

/// Whether a task that wants `wanted` CPUs starts on an idle computer of which the volunteer allows
/// `percent`. This is the rule of client 8.2.14 (pull request 7033; client/cpu_sched.cpp,
/// `enforce_run_list` and `set_n_usable_cpus`).
fn starts(wanted: f64, cpus: u32, percent: u32) -> bool {
    let usable = (cpus * percent / 100).max(1);
    usable == cpus || wanted <= f64::from(usable)
}

#[test]
fn the_default_tasks_start_at_any_limit_on_cpus() {
    let volunteer = Volunteer::new();
    volunteer.0.run(INSTALL).ok();
    let samples = [
        include_str!("../../app_info/app_info.xml"),
        include_str!("../../app_info/app_config.xml"),
        include_str!("../../app_info/server/plan_class_spec.xml"),
    ];
    let text =
        volunteer.text("app_info.xml") + &volunteer.text("app_config.xml") + &samples.concat();
    let wanted = ["avg_ncpus", "cpu_usage", "max_threads"]
        .map(|name| all(&text, name))
        .concat();
    assert!(wanted.len() > 10 && !starts(2.0, 8, 20));
    for wanted in wanted.iter().map(|cpus| cpus.parse().unwrap()) {
        assert!(
            (1..=256).all(|cpus| (1..=100).all(|percent| starts(wanted, cpus, percent))),
            "{wanted}"
        );
    }
    volunteer
        .0
        .run(&format!("{INSTALL} --threads 4"))
        .ok()
        .says("8.2.14");
}

#[test]
fn installing_over_the_samples_keeps_their_versions_and_settings() {
    let volunteer = Volunteer::new();
    volunteer.write("app_info.xml", include_str!("../../app_info/app_info.xml"));
    volunteer.write(
        "app_config.xml",
        include_str!("../../app_info/app_config.xml"),
    );
    assert!(
        volunteer
            .install_twice()
            .stdout
            .contains("threads in a task: 1")
    );
    let gpus =
        ["ati", "intel_gpu", "nvidia"].map(|kind| format!("pulsefold 200 opencl_{kind} ours"));
    assert_eq!(
        volunteer.versions(),
        [&[OURS.to_owned()], &gpus[..]].concat()
    );
}

#[test]
fn the_apps_name_is_remembered_and_a_lost_record_does_not_leave_us_installed() {
    for install_again in [true, false] {
        let volunteer = Volunteer::new();
        let other = version("other", 7, "", "other_7");
        volunteer.write("app_info.xml", format!("<app_info>{other}</app_info>"));
        volunteer.0.run(&format!("{INSTALL} --app-name ffa")).ok();
        volunteer.assert_up_to_date();
        fs::remove_file(volunteer.path("pulsefold_install.json")).unwrap();
        if install_again {
            volunteer.install_twice();
            assert_eq!(
                volunteer.versions(),
                ["ffa 200 mt ours", "other 7  other_7"]
            );
        }
        volunteer.0.run(UNINSTALL).ok();
        assert_eq!(
            volunteer.text("app_info.xml"),
            format!("<app_info>{other}</app_info>")
        );
        assert!(
            volunteer
                .files()
                .keys()
                .all(|name| !name.starts_with("pulsefold"))
        );
    }
}

#[test]
fn the_volunteers_settings_stay_unless_an_option_changes_them() {
    let volunteer = Volunteer::new();
    let own = "<app_config>\n<project_max_concurrent>3</project_max_concurrent>\n<app>\n\
               <name>pulsefold</name>\n<max_concurrent>2</max_concurrent>\n</app>\n</app_config>\n";
    volunteer.write("app_config.xml", own);
    volunteer.write("pulsefold_cmdline.txt", "-ffa_block 2048");
    let before = volunteer.files();
    volunteer
        .0
        .run(&format!("{INSTALL} --threads 2 --tasks-per-gpu 2"))
        .ok();
    volunteer
        .0
        .run(&format!("{INSTALL} --threads 7 --tasks-per-gpu 3"))
        .ok();
    volunteer.assert_up_to_date();
    let config = volunteer.text("app_config.xml");
    let names = [
        "avg_ncpus",
        "gpu_usage",
        "cpu_usage",
        "max_concurrent",
        "project_max_concurrent",
    ];
    assert_eq!(
        names.map(|name| all(&config, name).concat()),
        ["7", "0.333", "0.2", "2", "3"]
    );
    volunteer.0.run(UNINSTALL).ok();
    assert_eq!(volunteer.files(), before);
}

#[test]
fn what_was_added_after_installing_outlives_the_uninstall() {
    for install_again in ["", "--threads 5"] {
        let volunteer = Volunteer::new();
        volunteer.state("");
        volunteer.write(
            "app_info.xml",
            format!(
                "<app_info>{}</app_info>",
                version("pulsefold", 9, "", "old")
            ),
        );
        volunteer.0.run(INSTALL).ok();
        let added = version("later", 1, "", "later_1") + "</app_info>";
        volunteer.write(
            "app_info.xml",
            volunteer
                .text("app_info.xml")
                .replace("</app_info>", &added),
        );
        volunteer.write("pulsefold_cmdline.txt", "-tt 15");
        volunteer.0.run(&format!("{INSTALL} {install_again}")).ok();
        volunteer.0.run(UNINSTALL).ok().says("was edited");
        assert_eq!(
            volunteer.versions(),
            ["pulsefold 9  old", "later 1  later_1"]
        );
        assert_eq!(volunteer.text("pulsefold_cmdline.txt"), "-tt 15");
        assert!(!volunteer.path("app_config.xml").exists());
    }
}

#[test]
fn a_link_is_followed_or_refused_but_never_replaced() {
    let volunteer = Volunteer::new();
    let (config, options) = (
        volunteer.path("app_config.xml"),
        volunteer.path("pulsefold_cmdline.txt"),
    );
    symlink(volunteer.0.path("shared.xml"), &config).unwrap();
    volunteer
        .0
        .run(INSTALL)
        .fails(1, "link to a file that does not exist");
    assert!(config.is_symlink() && volunteer.files().is_empty());

    let own = "<app_config>\n</app_config>\n";
    volunteer.0.write("shared.xml", own);
    volunteer.0.run(INSTALL).ok();
    assert!(volunteer.0.text("shared.xml").contains("avg_ncpus"));
    fs::remove_file(&options).unwrap();
    symlink(volunteer.0.path("absent.txt"), &options).unwrap();
    volunteer.assert_up_to_date();
    volunteer.0.run(UNINSTALL).ok();
    assert!(config.is_symlink() && options.is_symlink());
    assert_eq!(volunteer.0.text("shared.xml"), own);
}

#[test]
fn a_wrong_folder_or_a_file_that_cannot_be_trusted_changes_nothing() {
    let volunteer = Volunteer::new();
    volunteer.state("");
    let run = |line: &str| volunteer.0.run(line);
    run("install --data-dir data").fails(2, "example.org_pulsars");
    run("install example.org/else --data-dir data").fails(1, "not attached");
    run("install example.org/pulsars --data-dir nowhere").fails(1, "cannot find BOINC's data");
    run("install --project-dir data").fails(1, "not the folder of one project");
    run("install data/projects").fails(1, "example.org_pulsars");
    run("install --project-dir typo").fails(1, "cannot open the project folder");
    run(&format!("{INSTALL} --app-name a<b")).fails(2, "short name");
    assert!(volunteer.files().is_empty());

    let record = r#"{"version":1,"app":"a","apps":["a"],"plan_classes":["mt"],"programs":["../../client_state.xml"],"made_option_file":false,"files":{}}"#;
    volunteer.write("pulsefold_install.json", record);
    run(UNINSTALL)
        .fails(1, "is damaged")
        .says("names the program");
    fs::remove_file(volunteer.path("pulsefold_install.json")).unwrap();

    volunteer.0.write("private", "not BOINC's");
    symlink(
        volunteer.0.path("private"),
        volunteer.path("app_config.xml"),
    )
    .unwrap();
    if std::os::unix::fs::lchown(volunteer.path("app_config.xml"), Some(4321), None).is_err() {
        return common::skip("root, to make a link of another user");
    }
    run(INSTALL).fails(1, "link to a file of another user");
    assert_eq!(volunteer.0.text("private"), "not BOINC's");
}
