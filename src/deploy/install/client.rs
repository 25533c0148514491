//! What the BOINC client's state file says about one project: its queue and its app versions.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use sysinfo::{Process, ProcessRefreshKind, RefreshKind, System, UpdateKind};

use super::locate::{Project, folder_name};
use super::markup::{self, Element};
use super::versions::PLATFORM;

/// What a queued task is tied to. A starting client discards a task whose version it cannot find.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub app: String,
    pub version: u32,
    pub plan_class: String,
    /// Empty for the client's own platform.
    pub platform: String,
}

/// A task that the project has not acknowledged, finished or not.
pub struct Queued {
    pub key: Key,
    /// The file that it opens as `workunit.xml`.
    pub work_unit: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Knowledge {
    Read,
    /// The client has not run yet, or the project is not in a data directory.
    NoState,
    Damaged,
}

pub struct Client {
    text: String,
    /// The part of `text` that is about the project.
    part: std::ops::Range<usize>,
    platform: String,
    pub knowledge: Knowledge,
    pub running: bool,
}

const ROOT: &str = "client_state";

impl Client {
    pub fn read(project: &Project) -> Result<Client> {
        let (knowledge, text) = match &project.data {
            Some(data) => read_state(data)?,
            None => (Knowledge::NoState, String::new()),
        };
        let projects = markup::elements(&text, ROOT, &["project"]);
        let is_ours = |entry: &Element| {
            let name = folder_name(&markup::plain(entry.value("master_url")));
            project.name().eq_ignore_ascii_case(&name)
        };
        let part = projects.iter().position(is_ours).map_or(0..0, |index| {
            let next = projects
                .get(index + 1)
                .map_or(text.len(), |next| next.span.start);
            projects[index].span.end..next
        });
        let platform = Some(markup::value(&text, "platform_name")).filter(|name| !name.is_empty());
        Ok(Client {
            platform: platform.unwrap_or(PLATFORM).to_owned(),
            running: project.data.as_deref().is_some_and(is_running),
            part,
            text,
            knowledge,
        })
    }

    /// The project's entries with one of these names.
    pub fn entries(&self, names: &[&str]) -> Vec<Element<'_>> {
        markup::elements(&self.text[self.part.clone()], ROOT, names)
    }

    /// The key of an `app_version`, here or in `app_info.xml`.
    pub fn key(&self, version: &Element) -> Key {
        self.key_in(version.value("app_name"), version)
    }

    fn key_in(&self, app: &str, entry: &Element) -> Key {
        let platform = Some(entry.value("platform")).filter(|name| *name != self.platform);
        Key {
            app: app.to_owned(),
            version: entry.value("version_num").parse().unwrap_or(0),
            plan_class: entry.value("plan_class").to_owned(),
            platform: platform.unwrap_or("").to_owned(),
        }
    }

    pub fn queue(&self) -> Vec<Queued> {
        let units = self.entries(&["workunit"]);
        let by_name: std::collections::HashMap<_, _> = units
            .iter()
            .map(|unit| (unit.value("name"), unit))
            .collect();
        let task = |result: &Element| {
            let unit = by_name
                .get(result.value("wu_name"))
                .filter(|_| !result.flag("got_server_ack"))?;
            let inputs = unit.children("file_ref");
            let input = inputs
                .iter()
                .find(|input| input.value("open_name") == "workunit.xml");
            Some(Queued {
                key: self.key_in(unit.value("app_name"), result),
                work_unit: input.map(|input| markup::plain(input.value("file_name"))),
            })
        };
        self.entries(&["result"]).iter().filter_map(task).collect()
    }

    /// Whether the client found an OpenCL GPU of this type when it last started.
    pub fn sees(&self, coprocessor: &str) -> Option<bool> {
        let host = markup::elements(&self.text, ROOT, &["host_info"])
            .into_iter()
            .next()?;
        Some(match coprocessor {
            "NVIDIA" => has_opencl(&host, "coproc_cuda"),
            "ATI" => has_opencl(&host, "coproc_ati"),
            "intel_gpu" => has_opencl(&host, "coproc_intel_gpu"),
            other => host.text.contains(other),
        })
    }
}

fn has_opencl(host: &Element, name: &str) -> bool {
    host.children(name)
        .iter()
        .any(|gpu| gpu.flag("have_opencl"))
}

/// The first whole state file, in the order in which the client tries them.
fn read_state(data: &Path) -> Result<(Knowledge, String)> {
    let mut fallback = (Knowledge::NoState, String::new());
    for name in [
        "client_state_next.xml",
        "client_state.xml",
        "client_state_prev.xml",
    ] {
        let path = data.join(name);
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            outcome => markup::widen(&outcome.with_context(|| {
                format!(
                    "cannot read {}, which lists the queued tasks",
                    path.display()
                )
            })?),
        };
        if text.contains("</client_state>") {
            return Ok((Knowledge::Read, text));
        }
        if text.len() >= fallback.1.len() {
            fallback = (Knowledge::Damaged, text);
        }
    }
    Ok(fallback)
}

/// A client works in its data directory. Windows hides that of a service, so there any client counts.
fn is_running(data: &Path) -> bool {
    let in_data = |folder: &Path| fs::canonicalize(folder).ok() == fs::canonicalize(data).ok();
    let is_client = |process: &Process| {
        let name = process.name().to_ascii_lowercase();
        name == "boinc.exe"
            || (name == "boinc" || name == "boinc_client") && process.cwd().is_some_and(in_data)
    };
    let folders = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
    let system = System::new_with_specifics(RefreshKind::nothing().with_processes(folders));
    is_locked(data) || system.is_ok_and(|system| system.processes().values().any(is_client))
}

/// This shows a client of another account too, unless it was told to allow several.
#[cfg(unix)]
fn is_locked(data: &Path) -> bool {
    use std::os::fd::AsRawFd;

    let Ok(file) = fs::File::open(data.join("lockfile")) else {
        return false;
    };
    // SAFETY: `flock` is plain integers, for which zero is a value, and the descriptor is open.
    unsafe {
        let mut lock: libc::flock = std::mem::zeroed();
        lock.l_type = libc::F_WRLCK as _;
        libc::fcntl(file.as_raw_fd(), libc::F_GETLK, &raw mut lock) == 0
            && lock.l_type != libc::F_UNLCK as libc::c_short
    }
}

#[cfg(windows)]
fn is_locked(_data: &Path) -> bool {
    false
}
