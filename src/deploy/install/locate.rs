//! Finding BOINC's data directory, and a project in it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::advice::ACCESS_HINT;
use crate::exit::Exit;

/// A project's folder on a volunteer's computer.
pub struct Project {
    /// The folder, as an absolute path.
    pub folder: PathBuf,
    /// BOINC's data directory, if the folder lies in one.
    pub data: Option<PathBuf>,
}

impl Project {
    /// The project whose folder this is. Refuses BOINC's data directory and its `projects`.
    pub fn at(folder: &Path) -> Result<Project> {
        let shown = folder.display();
        let real = fs::canonicalize(folder).with_context(|| {
            format!("cannot open the project folder {shown}; is BOINC attached to the project?")
        })?;
        ensure!(real.is_dir(), "{shown} is not a folder");
        let data_above = |folder: &Path| {
            let projects = folder
                .parent()
                .filter(|parent| parent.ends_with("projects"))?;
            projects.parent().map(Path::to_owned)
        };
        let beside_state = |folder: &Path| folder.join("client_state.xml").exists();
        if beside_state(&real) || real.ends_with("projects") && beside_state(&real.join("..")) {
            let data = if beside_state(&real) {
                real
            } else {
                real.join("..")
            };
            bail!(
                "{shown} is not the folder of one project. {}",
                attached(&[data])
            );
        }
        // A project's folder may be a symbolic link to another disk, whose real path does not show
        // the data directory. So the path is kept as it was typed if that does show it.
        let typed: PathBuf = std::path::absolute(folder)?.components().collect();
        let folder = if data_above(&typed).is_some() && !typed.ends_with("..") {
            typed
        } else {
            real
        };
        Ok(Project {
            data: data_above(&folder),
            folder,
        })
    }

    /// The project with this address, in the data directory `data` or else in the usual ones.
    /// Without an address, the error lists the projects.
    pub fn with_url(url: Option<&str>, data: Option<&Path>) -> Result<Project> {
        let tried = data.map_or_else(usual_data_directories, |data| vec![data.to_owned()]);
        let mut found: Vec<PathBuf> = Vec::new();
        for data in tried.iter().filter(|data| data.is_dir()) {
            let real = |path: &PathBuf| fs::canonicalize(path).ok();
            if !found.iter().any(|seen| real(seen) == real(data)) {
                found.push(data.clone());
            }
        }
        let Some(url) = url else {
            let advice = "name the project by its URL or with --project-dir";
            return Err(Exit::Usage.error(format!("{advice}. {}", attached(&found))));
        };
        if found.is_empty() {
            let tried: Vec<_> = tried
                .iter()
                .map(|data| data.display().to_string())
                .collect();
            bail!(
                "cannot find BOINC's data directory (tried {}); BOINC's event log names it near \
                 the top: give it with --data-dir",
                tried.join(", ")
            );
        }
        let simple = |name: &str| {
            name.to_ascii_lowercase()
                .trim_start_matches("www.")
                .to_owned()
        };
        let wanted = folder_name(url);
        let mut matches: Vec<_> = found.iter().flat_map(|data| projects_in(data)).collect();
        matches.retain(|folder| simple(&last_part(folder)) == simple(&wanted));
        match &matches[..] {
            [folder] => Project::at(folder),
            [] => bail!(
                "BOINC is not attached to {url}; add the project first. {}",
                attached(&found)
            ),
            [one, other, ..] => bail!(
                "both {} and {} are that project; choose with --project-dir",
                one.display(),
                other.display()
            ),
        }
    }

    /// The name of the project's folder.
    pub fn name(&self) -> String {
        last_part(&self.folder)
    }
}

fn last_part(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// What the client calls the folder of the project at `url`.
pub fn folder_name(url: &str) -> String {
    let address = url
        .trim()
        .split_once("://")
        .map_or(url.trim(), |(_, rest)| rest);
    let safe = |byte: u8| match byte {
        b'.' | b'-' => char::from(byte),
        _ if byte.is_ascii_alphanumeric() => char::from(byte),
        _ => '_',
    };
    address.trim_end_matches('/').bytes().map(safe).collect()
}

/// The project folders in a data directory, sorted.
fn projects_in(data: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(data.join("projects"))
        .into_iter()
        .flatten()
        .flatten();
    let mut folders: Vec<_> = entries
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .collect();
    folders.sort();
    folders
}

/// The end of an error message, which lists the projects in these data directories.
fn attached(directories: &[PathBuf]) -> String {
    let projects = directories.iter().flat_map(|data| projects_in(data));
    let lines: String = projects
        .map(|folder| format!("\n  {}", folder.display()))
        .collect();
    match lines.is_empty() {
        true => format!("No project folder can be seen{ACCESS_HINT}."),
        false => format!("The project folders are:{lines}"),
    }
}

/// Where BOINC's installers and packages put the data directory.
#[cfg(unix)]
fn usual_data_directories() -> Vec<PathBuf> {
    if cfg!(target_os = "macos") {
        return vec!["/Library/Application Support/BOINC Data".into()];
    }
    let settings = fs::read("/etc/boinc-client/config.properties").unwrap_or_default();
    let settings = pulsefold_support::text::decode(&settings);
    let stated = settings
        .lines()
        .find_map(|line| line.strip_prefix("data_dir="))
        .map(str::trim);
    let system = stated
        .into_iter()
        .chain(["/var/lib/boinc", "/var/lib/boinc-client"]);
    let home = std::env::home_dir().unwrap_or_default();
    let own = [".var/app/edu.berkeley.BOINC", "BOINC"].map(|name| home.join(name));
    system.map(PathBuf::from).chain(own).collect()
}

/// The data directory that BOINC's installer recorded, and its default.
#[cfg(windows)]
fn usual_data_directories() -> Vec<PathBuf> {
    let key = r"SOFTWARE\Space Sciences Laboratory, U.C. Berkeley\BOINC Setup";
    let usual = std::env::var_os("ProgramData").map(|folder| Path::new(&folder).join("BOINC"));
    windows_registry::LOCAL_MACHINE
        .open(key)
        .and_then(|key| key.get_string("DATADIR"))
        .map(|folder| with_variables(&folder))
        .into_iter()
        .chain(usual)
        .collect()
}

/// A path from the registry, with each `%NAME%` replaced by that environment variable, if it is set.
#[cfg(windows)]
fn with_variables(path: &str) -> PathBuf {
    let parts = path
        .split('%')
        .enumerate()
        .map(|(index, part)| match index % 2 {
            0 => part.to_owned(),
            _ => std::env::var(part).unwrap_or_else(|_| format!("%{part}%")),
        });
    parts.collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_are_named_as_the_client_names_them() {
        assert_eq!(folder_name("http://127.0.0.1:8080/"), "127.0.0.1_8080");
        assert_eq!(
            folder_name("https://example.org/a-b/c_d"),
            "example.org_a-b_c_d"
        );
        assert_eq!(folder_name(" example.org/p// "), "example.org_p");
    }
}
