//! The names of the files in the slot directory that are part of the protocol.

pub const INIT_DATA: &str = "init_data.xml";
#[cfg(unix)]
pub const MMAP: &str = "boinc_mmap_file";
pub const LOCK: &str = "boinc_lockfile";
pub const STDERR: &str = "stderr.txt";
pub const FINISH: &str = "boinc_finish_called";
pub const TEMPORARY_EXIT: &str = "boinc_temporary_exit";
pub const TRICKLE_UP: &str = "trickle_up.xml";
pub const TRICKLE_DOWN: &str = "trickle_down_";
pub const UPLOAD_REQUEST: &str = "boinc_ufr_";
pub const UPLOAD_STATUS: &str = "boinc_ufs_";
