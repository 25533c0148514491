//! The manual's links and paths lead somewhere, and so does the code's every mention of a page.

use std::fs;
use std::path::{Path, PathBuf};

use crate::assert_none;
use crate::markdown::{Page, manual, root};

/// The folders at the root of the repository that hold its sources.
const FOLDERS: [&str; 11] = [
    ".ci",
    ".github",
    "app_info",
    "benches",
    "boinc_api",
    "crates",
    "docs",
    "kernels",
    "release",
    "src",
    "tests",
];

/// Whether `target`, a path from `folder` with an optional `#anchor`, exists.
fn resolves(folder: &Path, target: &str) -> bool {
    let Some((file, anchor)) = target.split_once('#') else {
        return folder.join(target).exists();
    };
    let has_anchor = |text: String| Page::parse(file, &text).anchors().contains(&anchor.into());
    fs::read_to_string(folder.join(file)).is_ok_and(has_anchor)
}

#[test]
fn every_link_resolves() {
    let mut complaints = Vec::new();
    for page in manual() {
        for mut target in page.link_targets() {
            if target.starts_with('#') {
                target.insert_str(0, page.name.rsplit('/').next().unwrap());
            }
            if !target.contains("://") && !resolves(&page.folder(), &target) {
                complaints.push(format!("{} links to {target}", page.name));
            }
        }
    }
    assert_none(&complaints);
}

#[test]
fn a_link_needs_both_its_file_and_its_heading() {
    assert!(resolves(root(), "docs/gpus.md#after-a-driver-reset"));
    assert!(!resolves(root(), "docs/gpus.md#after-a-driver"));
    assert!(!resolves(root(), "gpus.md"));
}

#[test]
fn the_readme_lists_every_page() {
    let (readme, pages): (Vec<_>, Vec<_>) =
        (manual().into_iter()).partition(|page| page.name == "README.md");
    let listed = readme[0].link_targets();
    let names = pages.into_iter().map(|page| page.name);
    let unlisted: Vec<_> = names.filter(|name| !listed.contains(name)).collect();
    assert_none(&unlisted);
}

/// The path in the repository that `word` names, up to any wildcard or placeholder in it.
fn repository_path(word: &str) -> Option<PathBuf> {
    let (folder, _) = word.split_once('/')?;
    let is_literal = |part: &&str| !part.contains(['*', '{', '<']) && *part != "VERSION";
    let parts = word.split(':').next()?.split('/').take_while(is_literal);
    FOLDERS.contains(&folder).then(|| parts.collect())
}

#[test]
fn every_path_in_the_manual_exists() {
    let mut complaints = Vec::new();
    for page in manual() {
        let lines = page.shell_lines();
        let code = page.code_spans().chain(lines.iter().map(String::as_str));
        let words = code.flat_map(str::split_whitespace);
        for path in words.filter_map(repository_path) {
            if !root().join(&path).exists() {
                complaints.push(format!("{} names {}", page.name, path.display()));
            }
        }
    }
    assert_none(&complaints);
}

/// Every file under `folder`, apart from build outputs.
fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|e| e.unwrap().path());
    let sources = paths.filter(|path| !path.ends_with("target") && !path.ends_with("__pycache__"));
    let expand = |path: PathBuf| match path.is_dir() {
        true => files_under(&path),
        false => vec![path],
    };
    sources.flat_map(expand).collect()
}

#[test]
fn every_page_that_the_code_names_exists() {
    // These tests name missing pages on purpose, and a release's fixtures may never change.
    let exempt = ["tests/docs", "tests/released/fixtures"].map(|folder| root().join(folder));
    let files = FOLDERS.map(|folder| files_under(&root().join(folder)));
    let (mut mentions, mut complaints) = (0, Vec::new());
    for file in files.concat() {
        if exempt.iter().any(|folder| file.starts_with(folder)) {
            continue;
        }
        let bytes = fs::read(&file).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        for (start, _) in text.match_indices("docs/") {
            let ends_it = |c: char| !c.is_alphanumeric() && !"/-_.#".contains(c);
            let target = text[start..].split(ends_it).next().unwrap();
            let target = target.trim_end_matches('.');
            if target.contains(".md") {
                mentions += 1;
                if !resolves(root(), target) {
                    complaints.push(format!("{} names {target}", file.display()));
                }
            }
        }
    }
    assert!(mentions > 0);
    assert_none(&complaints);
}
