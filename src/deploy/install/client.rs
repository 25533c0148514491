//! What the BOINC client's state file says about one project: its queue and its app versions.

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use sysinfo::{Process, ProcessRefreshKind, RefreshKind, System, UpdateKind};

use super::entries::runnable;
use super::locate::{Project, folder_name};
use super::request::Card;
use super::versions::{self, VersionKey};
use crate::deploy::markup::{self, Element};

/// A task whose result the project has not acknowledged, whether it is finished or not.
pub struct Queued {
    /// The version that it was sent for.
    pub key: VersionKey,
    /// The name of the file that it opens as `workunit.xml`.
    pub work_unit: Option<String>,
}

/// What was found of the client's state file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StateFile {
    /// It is complete, so the queue is known.
    Read,
    /// The client has not run yet, or the project is not in a data directory.
    Missing,
    /// It is cut short, so tasks may be queued that it does not show.
    Damaged,
}

/// A BOINC client, as its state file shows it.
pub struct Client {
    /// The state file, with one `char` for each byte.
    text: String,
    /// The part of `text` that is about the project.
    part: Range<usize>,
    /// BOINC's name for the client's own platform.
    platform: String,
    pub state_file: StateFile,
    /// Whether the client is running now.
    pub running: bool,
}

const ROOT: &str = "client_state";

impl Client {
    /// Reads the state of the client that `project` belongs to.
    pub fn read(project: &Project) -> Result<Client> {
        let (state_file, text) = match &project.data {
            Some(data) => read_state(data)?,
            None => (StateFile::Missing, String::new()),
        };
        let projects = markup::elements(&text, ROOT, &["project"]);
        let is_ours = |entry: &Element| {
            let name = folder_name(&markup::readable(entry.value("master_url")));
            project.name().eq_ignore_ascii_case(&name)
        };
        // A project's entries follow its `<project>` element, up to the next such element.
        let part = projects.iter().position(is_ours).map_or(0..0, |index| {
            let next = projects
                .get(index + 1)
                .map_or(text.len(), |next| next.span.start);
            projects[index].span.end..next
        });
        let platform = Some(markup::value(&text, "platform_name")).filter(|name| !name.is_empty());
        Ok(Client {
            platform: platform.unwrap_or(versions::platform()).to_owned(),
            running: project.data.as_deref().is_some_and(is_running),
            part,
            text,
            state_file,
        })
    }

    /// The project's entries with one of these names.
    pub fn entries(&self, names: &[&str]) -> Vec<Element<'_>> {
        markup::elements(&self.text[self.part.clone()], ROOT, names)
    }

    /// The versions that the project sent, and whose files are still in its `folder`.
    pub fn stock_versions(&self, folder: &Path) -> Vec<Element<'_>> {
        let entries = self.entries(&["app", "file", "file_info", "app_version"]);
        runnable(&entries, |file| folder.join(file).exists())
    }

    /// The key of an `app_version`, here or in `app_info.xml`.
    pub fn key(&self, version: &Element) -> VersionKey {
        self.key_in(version.value("app_name"), version)
    }

    fn key_in(&self, app: &str, entry: &Element) -> VersionKey {
        let platform = Some(entry.value("platform")).filter(|name| *name != self.platform);
        VersionKey {
            app: app.to_owned(),
            version: entry.value("version_num").parse().unwrap_or(0),
            plan_class: entry.value("plan_class").to_owned(),
            platform: platform.unwrap_or("").to_owned(),
        }
    }

    /// The project's queued tasks.
    pub fn queue(&self) -> Vec<Queued> {
        let units = self.entries(&["workunit"]);
        let by_name: HashMap<_, _> = units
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
                work_unit: input.map(|input| markup::readable(input.value("file_name"))),
            })
        };
        self.entries(&["result"]).iter().filter_map(task).collect()
    }

    /// `card`, with the kind that this client calls it. Only a newer client on macOS has the kind
    /// `apple_gpu`; any other knows such a GPU by its name.
    pub fn naming(&self, card: &Card) -> Card {
        let by_name = format!("<type>{}</type>", markup::escape(&card.device_name));
        let knows_apple = self.text.contains("<coproc_apple_gpu>")
            || cfg!(target_os = "macos") && !self.text.contains(&by_name);
        let mut card = card.clone();
        if card.coprocessor == "apple_gpu" && !knows_apple {
            card.coprocessor.clone_from(&card.device_name);
        }
        card
    }

    /// Whether the client found an OpenCL GPU of this type when it last started. `None` if its
    /// state does not describe the computer.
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

/// Reads the first complete state file, in the order in which the client tries them. If none is
/// complete, returns the longest.
fn read_state(data: &Path) -> Result<(StateFile, String)> {
    let mut fallback = (StateFile::Missing, String::new());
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
            return Ok((StateFile::Read, text));
        }
        if text.len() >= fallback.1.len() {
            fallback = (StateFile::Damaged, text);
        }
    }
    Ok(fallback)
}

/// Whether a client is running in the data directory `data`, which is a client's working directory.
/// Windows hides the working directory of a service, so there any client counts.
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

/// Whether a client holds the lock file. This also reveals a client of another account, unless that
/// was told to allow several clients.
#[cfg(unix)]
fn is_locked(data: &Path) -> bool {
    use std::os::fd::AsRawFd;

    let Ok(file) = fs::File::open(data.join("lockfile")) else {
        return false;
    };
    // SAFETY: `flock` holds only integers, so all zeros is a valid value. The descriptor is open,
    // and `F_GETLK` writes only to `lock`.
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
