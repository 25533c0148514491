//! Whether the account that BOINC runs under can reach the GPUs that this one sees.

use std::path::Path;

/// The reasons why BOINC's account, which owns `folder`, cannot use the GPUs, each with advice.
#[cfg(windows)]
pub fn obstacles(_folder: &Path) -> Vec<String> {
    let service = windows_registry::LOCAL_MACHINE
        .open(r"SYSTEM\CurrentControlSet\Services\BOINC")
        .and_then(|key| key.get_string("ObjectName"));
    let advice = "BOINC is installed as a service, and Windows gives a service no GPU; to use the \
                  GPU, install BOINC again without the service option";
    service.map(|_| advice.to_owned()).into_iter().collect()
}

/// The reasons why BOINC's account, which owns `folder`, cannot use the GPUs, each with advice.
#[cfg(unix)]
pub fn obstacles(folder: &Path) -> Vec<String> {
    use std::os::unix::fs::MetadataExt;

    // SAFETY: `geteuid` has no preconditions.
    let me = unsafe { libc::geteuid() };
    let owner = folder.metadata().map_or(me, |folder| folder.uid());
    if owner == me || owner == 0 {
        return Vec::new();
    }
    let render = std::fs::read_dir("/dev/dri")
        .into_iter()
        .flatten()
        .flatten();
    let render = render.filter(|node| node.file_name().as_encoded_bytes().starts_with(b"renderD"));
    let fixed = [
        "/dev/kfd",
        "/dev/nvidiactl",
        "/dev/nvidia0",
        "/dev/nvidia-uvm",
    ]
    .map(Into::into);
    let nodes: Vec<_> = render.map(|node| node.path()).chain(fixed).collect();
    unix::Account::of(owner).map_or(Vec::new(), |account| account.obstacles(&nodes))
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::MetadataExt;
    use std::path::PathBuf;
    use std::process::Command;

    /// A user of this computer, and the groups that it is in.
    pub struct Account {
        uid: u32,
        name: String,
        groups: Vec<u32>,
    }

    /// The output of a system tool, if it succeeds. The tools know every source of accounts, such
    /// as LDAP, whatever C library this program was built for.
    fn ask(program: &str, arguments: &[&str]) -> Option<String> {
        let output = Command::new(program).args(arguments).output().ok()?;
        let text = pulsefold_support::text::decode(&output.stdout)
            .trim()
            .to_owned();
        output.status.success().then_some(text)
    }

    impl Account {
        /// The account with this id, if the system knows it.
        pub fn of(uid: u32) -> Option<Account> {
            let name = ask("id", &["-nu", &uid.to_string()])?;
            let groups = ask("id", &["-G", &name])?;
            let groups = groups
                .split(' ')
                .filter_map(|group| group.parse().ok())
                .collect();
            Some(Account { uid, name, groups })
        }

        /// A warning for each of the device `nodes` that the account may not read and write.
        pub fn obstacles(&self, nodes: &[PathBuf]) -> Vec<String> {
            let obstacle = |path: &PathBuf| {
                let node = path.metadata().ok()?;
                // The bits of the mode that apply: the owner's, the group's or everyone's.
                let shift = match () {
                    () if node.uid() == self.uid => 6,
                    () if self.groups.contains(&node.gid()) => 3,
                    () => 0,
                };
                if node.mode() >> shift & 0o6 == 0o6 {
                    return None;
                }
                let (name, gid) = (&self.name, node.gid().to_string());
                let cure = if node.mode() & 0o060 == 0o060 && node.gid() != 0 {
                    let entry = ask("getent", &["group", &gid]).unwrap_or(gid);
                    let group = entry.split(':').next().unwrap_or_default();
                    format!("run `sudo usermod -aG {group} {name}`")
                } else {
                    "give it to the group `render` or `video` with a udev rule".into()
                };
                let path = path.display();
                Some(format!(
                    "BOINC's account `{name}` may not open {path}, so it cannot reach that GPU; \
                     {cure}, then restart BOINC"
                ))
            };
            nodes.iter().filter_map(obstacle).collect()
        }
    }

    #[cfg(test)]
    mod tests {
        use std::fs;
        use std::os::unix::fs::PermissionsExt;

        use super::*;

        #[test]
        fn a_node_is_an_obstacle_unless_a_group_or_its_mode_opens_it() {
            let node = tempfile::NamedTempFile::new().unwrap();
            let about = node.as_file().metadata().unwrap();
            let obstacles = |mode, groups: &[u32]| {
                fs::set_permissions(&node, fs::Permissions::from_mode(mode)).unwrap();
                let account = Account {
                    uid: about.uid() + 1,
                    name: "boinc".into(),
                    groups: groups.to_vec(),
                };
                account.obstacles(&[node.path().into(), node.path().join("missing")])
            };
            assert!(obstacles(0o666, &[]).is_empty());
            assert!(obstacles(0o660, &[about.gid()]).is_empty());
            assert_eq!(obstacles(0o640, &[about.gid()]).len(), 1);
            assert!(obstacles(0o660, &[])[0].contains("`boinc` may not open"));
            assert!(
                Account::of(about.uid())
                    .unwrap()
                    .groups
                    .contains(&about.gid())
            );
        }
    }
}
