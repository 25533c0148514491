//! A computer with no OpenCL, until `devices` can tell otherwise.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceId;
impl DeviceId {
    pub fn confine(&self, _: &mut std::process::Command) {}
}
pub struct Info {
    pub name: String,
    pub vendor: String,
    pub driver: String,
    pub compute_units: u32,
    pub global_memory: u64,
}
pub struct Device {
    pub number: usize,
    pub id: DeviceId,
    pub info: Info,
}
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Sleep {
    #[default]
    Scaled,
    Fixed(u32),
    Never,
}
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    pub ffa_block: Option<u32>,
    pub ffa_block_fetch: Option<u32>,
    pub launch_ms: Option<f64>,
    pub share: f64,
    pub max_buffer_mib: Option<u64>,
    pub sleep: Sleep,
    pub cache_dir: Option<PathBuf>,
    pub no_caching: bool,
    pub no_scaling: bool,
    pub caution: u32,
    pub rebuild: bool,
}
#[derive(Debug, thiserror::Error)]
#[error("no OpenCL")]
pub struct Fault;
pub struct Profile;
impl Profile {
    pub fn of(_: Option<&Path>, _: &DeviceId) -> Profile {
        Profile
    }
    pub fn recall(&self, _: &str) -> Option<String> {
        None
    }
    pub fn remember(&self, _: &str, _: &str) {}
}
pub enum Depth {
    Quick,
}
pub struct Inventory;
impl Inventory {
    pub fn gpus(&self) -> Vec<&Device> {
        Vec::new()
    }
    pub fn best(&self) -> Option<&Device> {
        None
    }
    pub fn numbered(&self, _: usize) -> Result<&Device, String> {
        Err(self.explain())
    }
    pub fn assigned(&self, _: &boinc_api::GpuAssignment) -> Result<&Device, String> {
        Err(self.explain())
    }
    pub fn explain(&self) -> String {
        Fault.to_string()
    }
}
pub fn discover(_: Depth) -> Inventory {
    Inventory
}
pub fn cache_dir(_: Option<&Path>) -> Option<PathBuf> {
    None
}
pub fn watch(_: impl FnOnce(Fault)) {}
pub fn patience() -> Duration {
    Duration::from_secs(30)
}
