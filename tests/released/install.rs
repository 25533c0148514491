//! A project's folder that a release set up can be upgraded, and put back as it was.
//!
//! The folder has another app. The release was installed as the app `pulsars` with three threads,
//! and a line of text stands in for its program.

use std::collections::BTreeMap;
use std::path::Path;

use crate::common::{PROGRAM, Scratch};
use crate::json;
use crate::stored::{bytes, copy, entries, name, releases, text};

const PROJECT: &str = "data/projects/example.org_pulsars";
const RECORD: &str = "pulsefold_install.json";

fn installed(release: &Path) -> Scratch {
    let scratch = Scratch::new();
    copy(&release.join("install/after"), &scratch.path(PROJECT));
    scratch
}

fn assert_uninstalls(scratch: &Scratch, release: &Path) {
    let files = |folder: &Path| -> BTreeMap<String, blake3::Hash> {
        let file = |path: &Path| (name(path).to_owned(), blake3::hash(&bytes(path)));
        entries(folder).iter().map(|path| file(path)).collect()
    };
    scratch.run_on("uninstall --project-dir", PROJECT).ok();
    assert_eq!(
        files(&scratch.path(PROJECT)),
        files(&release.join("install/before"))
    );
}

/// The contents of each element called `tag`.
fn values(file: &Path, tag: &str) -> Vec<String> {
    let value = |rest: &str| rest.split('<').next().unwrap().to_owned();
    let open = format!("<{tag}>");
    text(file).split(&open).skip(1).map(value).collect()
}

#[test]
fn uninstall_puts_back_what_a_release_replaced() {
    for release in releases() {
        assert_uninstalls(&installed(&release), &release);
    }
}

#[test]
fn install_takes_the_place_of_a_release_and_can_still_be_undone() {
    for release in releases() {
        let scratch = installed(&release);
        scratch
            .run_on("install --no-gpu --project-dir", PROJECT)
            .ok();
        let (new, old) = (scratch.path(PROJECT), release.join("install/after"));

        // The other app and the volunteer's choices stay. So does the release's version number, beside
        // this build's, because tasks for it may be queued.
        let numbers = values(&new.join("app_info.xml"), "version_num");
        let kept = values(&old.join("app_info.xml"), "version_num");
        assert!(
            kept.iter().all(|number| numbers.contains(number)),
            "{numbers:?}"
        );
        let distinct = |mut values: Vec<String>| {
            values.dedup();
            values
        };
        for (file, tag) in [
            ("app_info.xml", "app_name"),
            ("app_info.xml", "plan_class"),
            ("app_config.xml", "app_name"),
            ("app_config.xml", "avg_ncpus"),
        ] {
            let before = distinct(values(&old.join(file), tag));
            assert!(!before.is_empty(), "{file} has no <{tag}>");
            assert_eq!(distinct(values(&new.join(file), tag)), before, "{file}");
        }

        // This build is the only copy of the program, and app_info.xml names it.
        let mut programs = entries(&new);
        programs.retain(|path| name(path).starts_with("pulsefold_"));
        programs.retain(|path| ![RECORD, "pulsefold_cmdline.txt"].contains(&name(path)));
        assert_eq!(programs.len(), 1, "{programs:?}");
        assert!(bytes(&programs[0]) == bytes(Path::new(PROGRAM)));
        let named = distinct(values(&new.join("app_info.xml"), "file_name"));
        assert_eq!(named, [name(&programs[0]), "other_7"]);

        json::assert_keeps_types(&json::read(&new.join(RECORD)), &old.join(RECORD));
        assert_uninstalls(&scratch, &release);
    }
}
