//! The files that `install` writes into a project's folder, apart from the program and backups.

/// Lists the apps and their versions. While it exists, the client runs no others.
pub const APP_INFO: &str = "app_info.xml";
/// Sets the threads in a task, and the tasks that share a GPU.
pub const APP_CONFIG: &str = "app_config.xml";
/// Holds the volunteer's own options for pulsefold.
pub const OPTION_FILE: &str = "pulsefold_cmdline.txt";
/// Records what `install` did, so that it can be undone.
pub const RECORD: &str = "pulsefold_install.json";
