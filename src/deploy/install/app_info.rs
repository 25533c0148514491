//! The new `app_info.xml`: our versions, and every version that the queue needs.
//!
//! Once that file exists the client forgets the versions that the project sent, and discards each
//! task whose version the file does not list.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::client::{Client, Key, Knowledge, Queued};
use super::markup::{Document, Element, plain};
use super::record::Record;
use super::versions::{CPU_PER_GPU_TASK, Usage, coprocessor_of, version_number};
use crate::deploy::manifest::read_work_unit;

pub struct Composer<'a> {
    pub folder: &'a Path,
    pub client: &'a Client,
    pub record: &'a Record,
    pub app: &'a str,
    pub program: &'a str,
    pub usages: &'a [Usage],
    /// Stands in for a processor that an old version uses and this computer does not offer now.
    pub fallback: &'a Usage,
}

pub struct Composed {
    pub document: Document,
    /// The project's own apps, whose versions were copied from the client's state.
    pub carried: BTreeSet<String>,
    /// What was kept and why, for the user.
    pub notes: Vec<String>,
    /// The versions that were kept although their processor is not to be used.
    pub unwanted: Vec<String>,
}

/// The app that an entry is about, if it is about one.
pub fn app_of<'a>(entry: &Element<'a>) -> Option<&'a str> {
    match entry.name {
        "app" => Some(entry.value("name")),
        "app_version" => Some(entry.value("app_name")),
        _ => None,
    }
}

pub fn files_of<'a>(version: &Element<'a>) -> Vec<&'a str> {
    version
        .children("file_ref")
        .iter()
        .map(|file| file.value("file_name"))
        .collect()
}

/// The versions that a client reading `entries` can run: whole, with their app and their files
/// listed before them, and the files present.
pub fn runnable<'a>(entries: &[Element<'a>], present: impl Fn(&str) -> bool) -> Vec<Element<'a>> {
    let (mut apps, mut files) = (BTreeSet::new(), BTreeSet::new());
    let mut versions = Vec::new();
    for entry in entries.iter().filter(|entry| entry.closed) {
        match entry.name {
            "app" => _ = apps.insert(entry.value("name")),
            "app_version" => {
                let usable = |file: &&str| files.contains(file) && present(&plain(file));
                if apps.contains(entry.value("app_name")) && files_of(entry).iter().all(usable) {
                    versions.push(entry.clone());
                }
            }
            _ => _ = files.insert(entry.value("name")),
        }
    }
    versions
}

/// The versions that the project sent and the client still has.
pub fn stock_versions<'a>(client: &'a Client, folder: &Path) -> Vec<Element<'a>> {
    let entries = client.entries(&["app", "file", "file_info", "app_version"]);
    runnable(&entries, |file| folder.join(file).exists())
}

/// How many queued tasks of each app have none of `versions`, in words.
pub fn losses(
    client: &Client,
    versions: &[Element],
    spared: impl Fn(&Key) -> bool,
) -> Option<String> {
    let keys: BTreeSet<_> = versions.iter().map(|version| client.key(version)).collect();
    let mut lost = BTreeMap::new();
    for task in client
        .queue()
        .iter()
        .filter(|task| !keys.contains(&task.key) && !spared(&task.key))
    {
        *lost.entry(plain(&task.key.app)).or_insert(0) += 1;
    }
    let parts: Vec<_> = lost
        .iter()
        .map(|(app, count)| format!("{count} of {app}"))
        .collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

fn file_entry(name: &str, executable: bool) -> String {
    let flag = if executable {
        "\n        <executable/>"
    } else {
        ""
    };
    format!("<file_info>\n        <name>{name}</name>{flag}\n    </file_info>")
}

fn describe(key: &Key) -> String {
    let Key {
        app,
        version,
        plan_class,
        ..
    } = key;
    let text = format!("{app} {}.{:02} {plan_class}", version / 100, version % 100);
    plain(text.trim_end())
}

impl Composer<'_> {
    /// `existed` is whether there was a file, so that the client runs on it and not on what the
    /// project sent.
    pub fn compose(&self, old: &Document, existed: bool) -> Composed {
        let queue = self.client.queue();
        let old_entries = old.entries();
        let is_version = |entry: &&Element| entry.name == "app_version";
        let old_versions: Vec<_> = old_entries.iter().filter(is_version).collect();
        let working = runnable(&old_entries, |file| self.folder.join(file).exists());
        let stock = stock_versions(self.client, self.folder);
        let known = self.client.entries(&["app_version"]);
        let find = |key: &Key| {
            let mut all = old_versions.iter().copied().chain(&known);
            all.find(|version| self.client.key(version) == *key)
        };

        let mut ours: BTreeMap<Key, Usage> = self
            .usages
            .iter()
            .map(|usage| (self.key_for(usage), usage.clone()))
            .collect();
        let mut notes = Vec::new();
        let mut unwanted = Vec::new();
        let mut left_alone = BTreeSet::new();
        for (key, why) in self.needed(&queue, &old_versions, &known) {
            if ours.contains_key(&key) {
                continue;
            }
            let usage = self.usage_like(&key, find(&key));
            if !self.usages.contains(&usage) {
                unwanted.push(describe(&key));
            }
            let mut programs = working.iter().chain(&stock);
            let own_program = programs.any(|version| self.client.key(version) == key);
            if own_program && !self.can_take_over(&key, &queue) {
                notes.push(format!(
                    "{} keeps its own program, which its tasks need",
                    describe(&key)
                ));
                left_alone.insert(key);
            } else {
                notes.push(format!(
                    "{} stays and runs the new program: {why}",
                    describe(&key)
                ));
                ours.insert(key, usage);
            }
        }

        let mut entries = vec![self.app_entry(), file_entry(self.program, true)];
        for (key, usage) in &ours {
            entries.push(usage.entry(key, self.program, self.cmdline(key, &old_versions)));
        }

        let listed: BTreeSet<_> = working
            .iter()
            .map(|version| self.client.key(version))
            .collect();
        let mut carried = BTreeSet::new();
        let mut declared = BTreeSet::new();
        for version in &stock {
            let key = self.client.key(version);
            let wanted = match key.app == self.app {
                true => left_alone.contains(&key),
                false => !existed || queue.iter().any(|task| task.key == key),
            };
            if !wanted || listed.contains(&key) {
                continue;
            }
            if key.app != self.app {
                notes.push(format!(
                    "{} is carried over from the project",
                    describe(&key)
                ));
                if carried.insert(key.app.clone()) {
                    let apps = self.client.entries(&["app"]);
                    let app = apps.iter().find(|app| app.value("name") == key.app);
                    entries.extend(app.map(|app| indent(app.text)));
                }
            }
            for name in files_of(version)
                .into_iter()
                .filter(|name| declared.insert(*name))
            {
                let files = self.client.entries(&["file", "file_info"]);
                let file = files.iter().find(|file| file.value("name") == name);
                entries.push(file_entry(
                    name,
                    file.is_some_and(|file| file.flag("executable")),
                ));
            }
            entries.push(indent(version.text));
        }

        let replaced = |entry: &Element| {
            app_of(entry) == Some(self.app)
                && (entry.name == "app" || !left_alone.contains(&self.client.key(entry)))
        };
        let staying = old_versions.iter().filter(|version| !replaced(version));
        let in_use: BTreeSet<_> = staying.flat_map(|version| files_of(version)).collect();
        let spent = |name: &str| {
            name == self.program || self.record.programs.contains(name) && !in_use.contains(name)
        };
        let mut document = old.clone();
        document.remove(|entry| match app_of(entry) {
            Some(_) => replaced(entry),
            None => spent(entry.value("name")),
        });
        document.prepend(&entries);
        Composed {
            document,
            carried,
            notes,
            unwanted,
        }
    }

    fn key_for(&self, usage: &Usage) -> Key {
        Key {
            app: self.app.to_owned(),
            version: version_number(),
            plan_class: usage.plan_class.clone(),
            platform: String::new(),
        }
    }

    fn app_entry(&self) -> String {
        format!(
            "<app>
        <name>{}</name>
        <user_friendly_name>pulsefold pulsar search</user_friendly_name>
        <fraction_done_exact/>
    </app>",
            self.app
        )
    }

    /// The versions of our app that tasks have or may get before the client restarts, and why.
    fn needed(
        &self,
        queue: &[Queued],
        listed: &[&Element],
        known: &[Element],
    ) -> BTreeMap<Key, &'static str> {
        let mut needed = BTreeMap::new();
        let is_installed = |version: &Element| {
            let key = self.client.key(version);
            key.version == version_number() && self.record.plan_classes.contains(&key.plan_class)
        };
        for version in listed {
            let unsure = match self.client.knowledge {
                Knowledge::Read => false,
                Knowledge::NoState => !is_installed(version),
                Knowledge::Damaged => true,
            };
            if unsure {
                needed.insert(self.client.key(version), "the queue cannot be read");
            }
        }
        if self.client.running {
            for version in listed.iter().copied().chain(known) {
                needed.insert(
                    self.client.key(version),
                    "BOINC is running and may fetch tasks for it",
                );
            }
        }
        needed.extend(
            queue
                .iter()
                .map(|task| (task.key.clone(), "queued tasks need it")),
        );
        needed.retain(|key, _| key.app == self.app);
        needed
    }

    /// False if a queued task is of another science version, or not a pulsefold task at all.
    fn can_take_over(&self, key: &Key, queue: &[Queued]) -> bool {
        queue.iter().filter(|task| task.key == *key).all(|task| {
            let path = task.work_unit.as_ref().map(|name| self.folder.join(name));
            path.is_some_and(|path| !path.exists() || read_work_unit(&path).is_ok())
        })
    }

    /// A usage of the processor that the old version used.
    fn usage_like(&self, key: &Key, old: Option<&Element>) -> Usage {
        let coprocessor = match old.map(|old| old.value("type")) {
            Some("") => None,
            Some("CUDA") => Some("NVIDIA"),
            None => coprocessor_of(&key.plan_class),
            stated => stated,
        };
        let offered = self
            .usages
            .iter()
            .find(|usage| usage.coprocessor.as_deref() == coprocessor);
        offered.cloned().unwrap_or_else(|| Usage {
            coprocessor: coprocessor.map(str::to_owned),
            cpus: if coprocessor.is_some() {
                CPU_PER_GPU_TASK
            } else {
                self.fallback.cpus
            },
            ..self.fallback.clone()
        })
    }

    /// The volunteer's own tuning: that of this version, else of another in its plan class.
    fn cmdline<'a>(&self, key: &Key, listed: &[&Element<'a>]) -> &'a str {
        let likeness = |version: &&Element<'a>| {
            let other = self.client.key(version);
            let alike = other.app == key.app && other.plan_class == key.plan_class;
            alike.then(|| (other == *key, version.value("cmdline")))
        };
        listed
            .iter()
            .filter_map(likeness)
            .max()
            .map_or("", |(_, cmdline)| cmdline)
    }
}

/// An entry of the state file, moved one level in.
fn indent(entry: &str) -> String {
    entry.replace('\n', "\n    ")
}
