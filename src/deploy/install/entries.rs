//! What the entries of `app_info.xml` and of the client's state say about apps and their files.

use std::collections::BTreeSet;

use crate::deploy::markup::{Element, readable};

/// The app that an entry is about, if it is about one.
pub fn app_of<'a>(entry: &Element<'a>) -> Option<&'a str> {
    match entry.name {
        "app" => Some(entry.value("name")),
        "app_version" => Some(entry.value("app_name")),
        _ => None,
    }
}

/// The names of the files that an `app_version` needs.
pub fn files_of<'a>(version: &Element<'a>) -> Vec<&'a str> {
    version
        .children("file_ref")
        .iter()
        .map(|file| file.value("file_name"))
        .collect()
}

/// The versions that a client reading `entries` can run. Such a version has its end tag, comes
/// after the entries of its app and its files, and its files are `present`.
pub fn runnable<'a>(entries: &[Element<'a>], present: impl Fn(&str) -> bool) -> Vec<Element<'a>> {
    let (mut apps, mut files) = (BTreeSet::new(), BTreeSet::new());
    let mut versions = Vec::new();
    for entry in entries.iter().filter(|entry| entry.closed) {
        match entry.name {
            "app" => _ = apps.insert(entry.value("name")),
            "app_version" => {
                let usable = |file: &&str| files.contains(file) && present(&readable(file));
                if apps.contains(entry.value("app_name")) && files_of(entry).iter().all(usable) {
                    versions.push(entry.clone());
                }
            }
            _ => _ = files.insert(entry.value("name")),
        }
    }
    versions
}
