//! The new `app_info.xml`: our versions, and every version that the queue needs.
//!
//! Once that file exists the client forgets the versions that the project sent, and discards each
//! task whose version the file does not list.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::client::{Client, Queued, StateFile};
use super::entries::{app_of, files_of, runnable};
use super::record::Record;
use super::versions::{CPU_PER_GPU_TASK, Processor, VersionKey, coprocessor_of};
use crate::deploy::manifest::read_work_unit;
use crate::deploy::markup::{Document, Element, readable};
use crate::deploy::release::Release;

/// All that goes into the new file.
pub struct Composer<'a> {
    /// The project's folder.
    pub folder: &'a Path,
    pub client: &'a Client,
    pub record: &'a Record,
    /// What the project calls our app.
    pub app: &'a str,
    /// The file name of the new program.
    pub program: &'a str,
    /// The processors to take tasks for.
    pub processors: &'a [Processor],
    /// Stands in for a processor that an old version uses and this computer does not offer now.
    pub fallback: &'a Processor,
}

/// The new file, and what the volunteer should be told about it.
pub struct Composed {
    pub document: Document,
    /// The project's own apps, whose versions were copied from the client's state.
    pub carried: BTreeSet<String>,
    /// What was kept and why, for the user.
    pub notes: Vec<String>,
    /// The versions that were kept although their processor is not to be used.
    pub unwanted: Vec<String>,
}

/// The entry that declares a file.
fn file_entry(name: &str, executable: bool) -> String {
    let flag = if executable {
        "\n        <executable/>"
    } else {
        ""
    };
    format!("<file_info>\n        <name>{name}</name>{flag}\n    </file_info>")
}

/// A version as BOINC Manager shows it, such as "pulsefold 1.00 mt".
fn describe(key: &VersionKey) -> String {
    let VersionKey {
        app,
        version,
        plan_class,
        ..
    } = key;
    let text = format!("{app} {}.{:02} {plan_class}", version / 100, version % 100);
    readable(text.trim_end())
}

impl Composer<'_> {
    /// Makes the new file from the `old` one. `existed` is whether that was on disk. If it was not,
    /// the client has been running the versions that the project sent, and all of those are carried
    /// over.
    pub fn compose(&self, old: &Document, existed: bool) -> Composed {
        let queue = self.client.queue();
        let old_entries = old.entries();
        let is_version = |entry: &&Element| entry.name == "app_version";
        let old_versions: Vec<_> = old_entries.iter().filter(is_version).collect();
        let working = runnable(&old_entries, |file| self.folder.join(file).exists());
        let stock = self.client.stock_versions(self.folder);
        let known = self.client.entries(&["app_version"]);
        let find = |key: &VersionKey| {
            let mut all = old_versions.iter().copied().chain(&known);
            all.find(|version| self.client.key(version) == *key)
        };

        // The versions that will run the new program: one for each processor, and those older ones
        // that tasks need and the new program can take over.
        let mut ours: BTreeMap<VersionKey, Processor> = self
            .processors
            .iter()
            .map(|processor| (self.key_for(processor), processor.clone()))
            .collect();
        let mut notes = Vec::new();
        let mut unwanted = Vec::new();
        let mut left_alone = BTreeSet::new();
        for (key, why) in self.needed(&queue, &old_versions, &known) {
            if ours.contains_key(&key) {
                continue;
            }
            let processor = self.processor_like(&key, find(&key));
            if !self.processors.contains(&processor) {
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
                ours.insert(key, processor);
            }
        }

        let mut entries = vec![self.app_entry(), file_entry(self.program, true)];
        for (key, processor) in &ours {
            entries.push(processor.entry(key, self.program, self.cmdline(key, &old_versions)));
        }

        // Versions that the project sent are copied from the client's state, or it forgets them.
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

        // Our old entries go, with the files that nothing uses any more. All else stays as it is.
        let replaced = |entry: &Element| {
            app_of(entry) == Some(self.app)
                && (entry.name == "app" || !left_alone.contains(&self.client.key(entry)))
        };
        let staying = old_versions.iter().filter(|version| !replaced(version));
        let in_use: BTreeSet<_> = staying.flat_map(|version| files_of(version)).collect();
        let unused = |name: &str| {
            name == self.program || self.record.programs.contains(name) && !in_use.contains(name)
        };
        let mut document = old.clone();
        document.remove(|entry| match app_of(entry) {
            Some(_) => replaced(entry),
            None => unused(entry.value("name")),
        });
        document.prepend(&entries);
        Composed {
            document,
            carried,
            notes,
            unwanted,
        }
    }

    /// The key of the version that this program adds for `processor`.
    fn key_for(&self, processor: &Processor) -> VersionKey {
        VersionKey {
            app: self.app.to_owned(),
            version: Release::this().number(),
            plan_class: processor.plan_class.clone(),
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

    /// The versions of our app that queued tasks have, or that new tasks may get before the client
    /// restarts, each with the reason. `listed` are the old file's versions, and `known` those in
    /// the client's state.
    fn needed(
        &self,
        queue: &[Queued],
        listed: &[&Element],
        known: &[Element],
    ) -> BTreeMap<VersionKey, &'static str> {
        let mut needed = BTreeMap::new();
        let is_installed = |version: &Element| {
            let key = self.client.key(version);
            key.version == Release::this().number()
                && self.record.plan_classes.contains(&key.plan_class)
        };
        for version in listed {
            let unsure = match self.client.state_file {
                StateFile::Read => false,
                StateFile::Missing => !is_installed(version),
                StateFile::Damaged => true,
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

    /// Whether this program can run every queued task of a version. It cannot if a work unit has an
    /// unknown science version, or belongs to some other program.
    fn can_take_over(&self, key: &VersionKey, queue: &[Queued]) -> bool {
        queue.iter().filter(|task| task.key == *key).all(|task| {
            let path = task.work_unit.as_ref().map(|name| self.folder.join(name));
            path.is_some_and(|path| !path.exists() || read_work_unit(&path).is_ok())
        })
    }

    /// The processor for an old version that this program takes over: the kind that its entry `old`
    /// names, or else the kind that its plan class implies.
    fn processor_like(&self, key: &VersionKey, old: Option<&Element>) -> Processor {
        let coprocessor = match old.map(|old| old.value("type")) {
            Some("") => None,
            Some("CUDA") => Some("NVIDIA"),
            None => coprocessor_of(&key.plan_class),
            stated => stated,
        };
        let offered = self
            .processors
            .iter()
            .find(|processor| processor.coprocessor.as_deref() == coprocessor);
        offered.cloned().unwrap_or_else(|| Processor {
            coprocessor: coprocessor.map(str::to_owned),
            cpus: if coprocessor.is_some() {
                CPU_PER_GPU_TASK
            } else {
                self.fallback.cpus
            },
            ..self.fallback.clone()
        })
    }

    /// The `<cmdline>` that the volunteer gave this version, or else another version in its plan
    /// class.
    fn cmdline<'a>(&self, key: &VersionKey, listed: &[&Element<'a>]) -> &'a str {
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

/// Indents an entry of the client's state by one level, to match `app_info.xml`.
fn indent(entry: &str) -> String {
    entry.replace('\n', "\n    ")
}
