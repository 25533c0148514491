//! Finding BOINC's data directory, and a project in it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::exit::Exit;

/// A project's folder on a volunteer's computer.
pub struct Project {
    pub folder: PathBuf,
    /// BOINC's data directory, if the folder lies in one.
    pub data: Option<PathBuf>,
}

impl Project {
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
        // As it was typed, if that shows the data directory: a project may be a link to elsewhere.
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

    /// The project with this address, in `data` or wherever BOINC keeps its data.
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

fn attached(directories: &[PathBuf]) -> String {
    let projects = directories.iter().flat_map(|data| projects_in(data));
    let lines: String = projects
        .map(|folder| format!("\n  {}", folder.display()))
        .collect();
    match lines.is_empty() {
        true => format!("No project folder can be seen{}.", super::ACCESS_HINT),
        false => format!("The project folders are:{lines}"),
    }
}

#[cfg(unix)]
fn usual_data_directories() -> Vec<PathBuf> {
    if cfg!(target_os = "macos") {
        return vec!["/Library/Application Support/BOINC Data".into()];
    }
    let settings = fs::read_to_string("/etc/boinc-client/config.properties").unwrap_or_default();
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

#[cfg(windows)]
fn usual_data_directories() -> Vec<PathBuf> {
    let key = r"SOFTWARE\Space Sciences Laboratory, U.C. Berkeley\BOINC Setup";
    let usual = std::env::var_os("ProgramData").map(|folder| Path::new(&folder).join("BOINC"));
    machine_setting(key, "DATADIR")
        .map(PathBuf::from)
        .into_iter()
        .chain(usual)
        .collect()
}

/// A text value under `HKEY_LOCAL_MACHINE`.
#[cfg(windows)]
pub fn machine_setting(key: &str, name: &str) -> Option<std::ffi::OsString> {
    use std::os::windows::ffi::OsStringExt;

    use windows_sys::Win32::System::Registry::{HKEY_LOCAL_MACHINE, RRF_RT_REG_SZ, RegGetValueW};

    let wide = |text: &str| text.encode_utf16().chain([0]).collect::<Vec<u16>>();
    let (key, name) = (wide(key), wide(name));
    let mut text = [0_u16; 2048];
    let mut bytes = size_of_val(&text) as u32;
    // SAFETY: both names end in a zero, and `bytes` is the size of the buffer.
    let status = unsafe {
        RegGetValueW(
            HKEY_LOCAL_MACHINE,
            key.as_ptr(),
            name.as_ptr(),
            RRF_RT_REG_SZ,
            std::ptr::null_mut(),
            text.as_mut_ptr().cast(),
            &raw mut bytes,
        )
    };
    let value = text
        .split(|unit| *unit == 0)
        .next()
        .filter(|_| status == 0)?;
    Some(std::ffi::OsString::from_wide(value))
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
