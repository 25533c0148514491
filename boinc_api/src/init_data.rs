//! `init_data.xml`: what the client tells a task about itself.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::sys::SegmentName;
use crate::{Error, GpuAssignment, GpuDriver, GpuVendor, Priority, Section, fs, names};

/// The contents of `init_data.xml`. The default is what a standalone run sees.
///
/// A missing or unreadable value takes its default, which is zero or empty unless stated.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InitData {
    /// The client's major version, minor version and release.
    pub client_version: (u32, u32, u32),
    /// The client's process, as the client's own pid namespace numbers it.
    pub client_pid: Option<u32>,
    /// The application's name on the server.
    pub app_name: String,
    /// The application's version; 100 is 1.00.
    pub app_version: u32,
    /// The plan class. Clients before 8.2 do not give it.
    pub plan_class: Option<String>,
    /// The files of the application version.
    pub app_files: Vec<String>,
    /// The work unit's name.
    pub wu_name: String,
    /// The name of this copy of the work unit.
    pub result_name: String,
    /// The slot's number.
    pub slot: u32,
    /// The project's directory. [`Task::project_dir`](crate::Task::project_dir) is safer.
    pub project_dir: PathBuf,
    /// The client's data directory.
    pub boinc_dir: PathBuf,
    /// The least time between checkpoints that the volunteer wants; 300 s if not given.
    pub checkpoint_period: Duration,
    /// CPU time of this task's earlier runs, up to their last checkpoint.
    pub wu_cpu_time: Duration,
    /// Elapsed time of this task's earlier runs, up to their last checkpoint.
    pub starting_elapsed_time: Duration,
    /// The part of the whole that this program's progress is mapped onto; (0, 1) if not given.
    pub fraction_done_range: (f64, f64),
    /// The GPU to use, or `None` for a CPU task. It can differ from one run of a task to the next.
    pub gpu: Option<GpuAssignment>,
    /// CPUs budgeted, which may be a fraction; 1 if not given. See [`InitData::threads`].
    pub ncpus: f64,
    /// The work unit's estimates and limits.
    pub bounds: Bounds,
    /// When the computing should be done.
    pub deadline: Option<SystemTime>,
    /// The priority that the client gives this task, or `None` if the volunteer has turned priority
    /// changes off or there is no client.
    pub priority: Option<Priority>,
    /// Whether applications run under an account of their own.
    pub using_sandbox: bool,
    /// Whether the processor's virtualisation extensions are turned off.
    pub vm_extensions_disabled: bool,
    /// The volunteer, their team and their credit.
    pub user: User,
    /// The account's key.
    pub authenticator: Secret<String>,
    /// The volunteer's proxy settings, passwords included.
    pub proxy_info: Secret<Section>,
    /// The project-specific preferences that the volunteer set on the project's web site.
    pub project_preferences: Section,
    /// The volunteer's computing preferences, such as `run_if_user_active`.
    pub global_preferences: Section,
    /// The computer, such as `p_ncpus`, `p_features` and `m_nbytes`.
    pub host_info: Section,
    pub(crate) segment_name: SegmentName,
}

/// A work unit's estimates and limits. Zero means not given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Bounds {
    /// Floating-point operations expected.
    pub fpops_estimate: f64,
    /// Floating-point operations after whose time the client aborts the task.
    pub fpops: f64,
    /// Bytes of memory that the client schedules by.
    pub memory_bytes: f64,
    /// Bytes of disk above which the client aborts the task.
    pub disk_bytes: f64,
}

/// The volunteer, as the project knows them.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct User {
    /// The volunteer's number.
    pub id: u64,
    /// The volunteer's name.
    pub name: String,
    /// The team's number, or 0.
    pub team_id: u64,
    /// The team's name.
    pub team_name: String,
    /// This computer's number.
    pub host_id: u64,
    /// The volunteer's credit.
    pub total_credit: f64,
    /// The volunteer's recent average credit.
    pub average_credit: f64,
    /// This computer's credit.
    pub host_total_credit: f64,
    /// This computer's recent average credit.
    pub host_average_credit: f64,
    /// The project's share of this computer, from 0 to 1.
    pub resource_share_fraction: f64,
}

/// A value that must stay out of the log, which projects publish. It cannot be printed by accident.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret<T>(T);

impl<T> Secret<T> {
    /// The value itself.
    pub fn expose(&self) -> &T {
        &self.0
    }
}

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(secret)")
    }
}

impl Default for InitData {
    fn default() -> InitData {
        InitData::from_root(&Section::new("<no_priority_change/>"))
    }
}

impl InitData {
    /// Whether `slot` has an `init_data.xml`, the sign that a BOINC client started this program.
    pub fn exists_in(slot: impl AsRef<Path>) -> bool {
        slot.as_ref().join(names::INIT_DATA).exists()
    }

    /// Reads the `init_data.xml` in `slot`, without starting a task.
    pub fn read(slot: impl AsRef<Path>) -> Result<InitData, Error> {
        InitData::parse(&fs::read(slot.as_ref().join(names::INIT_DATA))?)
    }

    /// Parses the bytes of an `init_data.xml`.
    ///
    /// # Errors
    /// [`Error::InitData`] if the root element is missing or not closed, as it is while the client
    /// rewrites the file.
    pub fn parse(bytes: &[u8]) -> Result<InitData, Error> {
        let root = Section::new(bytes)
            .child("app_init_data")
            .ok_or(Error::InitData)?;
        Ok(InitData::from_root(&root))
    }

    /// How many threads to compute with: [`ncpus`](InitData::ncpus) rounded, and at least one.
    pub fn threads(&self) -> usize {
        (self.ncpus.round() as usize).max(1)
    }

    /// The driver of the assigned GPU, if the client uses only that one of its vendor's. With several,
    /// the client does not say which has which driver.
    pub fn only_gpu(&self) -> Option<GpuDriver> {
        let element = match self.gpu.as_ref()?.vendor {
            GpuVendor::Nvidia => "coproc_cuda",
            GpuVendor::Amd => "coproc_ati",
            GpuVendor::Intel => "coproc_intel_gpu",
            GpuVendor::Apple | GpuVendor::Other(_) => return None,
        };
        let vendor = self.host_info.child("coprocs")?.child(element)?;
        let opencl =
            (vendor.child("coproc_opencl")).filter(|_| vendor.number("count") == Some(1.0))?;
        Some(GpuDriver {
            device_version: opencl.text("opencl_device_version")?,
            driver_version: opencl.text("opencl_driver_version")?,
        })
    }

    fn from_root(root: &Section) -> InitData {
        let fields = Fields(root.children().collect());
        let gpu = fields.gpu();
        let ncpus = fields
            .number("ncpus")
            .filter(|&ncpus| ncpus > 0.0)
            .unwrap_or(1.0);
        let amount = |name| fields.number(name).unwrap_or(0.0);
        let period = fields
            .seconds("checkpoint_period")
            .filter(|period| !period.is_zero());
        let deadline = fields
            .seconds("computation_deadline")
            .filter(|time| !time.is_zero());
        InitData {
            client_version: (
                amount("major_version") as u32,
                amount("minor_version") as u32,
                amount("release") as u32,
            ),
            client_pid: fields.index("client_pid").filter(|&pid| pid > 0),
            app_name: fields.text("app_name"),
            app_version: amount("app_version") as u32,
            plan_class: Some(fields.text("plan_class")).filter(|class| !class.is_empty()),
            app_files: (root.children().filter(|(name, _)| *name == "app_file"))
                .map(|(_, file)| file.as_text())
                .collect(),
            wu_name: fields.text("wu_name"),
            result_name: fields.text("result_name"),
            slot: amount("slot") as u32,
            project_dir: fields.section("project_dir").as_path(),
            boinc_dir: fields.section("boinc_dir").as_path(),
            checkpoint_period: period.unwrap_or(Duration::from_secs(300)),
            wu_cpu_time: fields.seconds("wu_cpu_time").unwrap_or_default(),
            starting_elapsed_time: fields.seconds("starting_elapsed_time").unwrap_or_default(),
            fraction_done_range: match (amount("fraction_done_start"), amount("fraction_done_end"))
            {
                (start, end) if 0.0 <= start && start < end && end <= 1.0 => (start, end),
                _ => (0.0, 1.0),
            },
            priority: fields.priority(gpu.is_some() || ncpus < 1.0),
            gpu,
            ncpus,
            bounds: Bounds {
                fpops_estimate: amount("rsc_fpops_est"),
                fpops: amount("rsc_fpops_bound"),
                memory_bytes: amount("rsc_memory_bound"),
                disk_bytes: amount("rsc_disk_bound"),
            },
            deadline: deadline.and_then(|time| SystemTime::UNIX_EPOCH.checked_add(time)),
            using_sandbox: fields.flag("using_sandbox"),
            vm_extensions_disabled: fields.flag("vm_extensions_disabled"),
            user: User {
                id: amount("userid") as u64,
                name: fields.text("user_name"),
                team_id: amount("teamid") as u64,
                team_name: fields.text("team_name"),
                host_id: amount("hostid") as u64,
                total_credit: amount("user_total_credit"),
                average_credit: amount("user_expavg_credit"),
                host_total_credit: amount("host_total_credit"),
                host_average_credit: amount("host_expavg_credit"),
                resource_share_fraction: amount("resource_share_fraction"),
            },
            authenticator: Secret(fields.text("authenticator")),
            proxy_info: Secret(fields.section("proxy_info")),
            project_preferences: fields.section("project_preferences"),
            global_preferences: fields.section("global_preferences"),
            host_info: fields.section("host_info"),
            segment_name: SegmentName {
                // A key has 32 bits, which the client may print as signed or unsigned. Only -1
                // means that there is none.
                shm_key: fields
                    .number("shm_key")
                    .map(|key| key as i64 as i32)
                    .filter(|&key| key != -1),
                comm_obj_name: fields.text("comm_obj_name"),
            },
        }
    }
}

/// The root's children by name.
struct Fields<'a>(HashMap<&'a str, Section>);

impl Fields<'_> {
    fn section(&self, name: &str) -> Section {
        self.0.get(name).cloned().unwrap_or_default()
    }

    fn text(&self, name: &str) -> String {
        self.0.get(name).map(Section::as_text).unwrap_or_default()
    }

    fn number(&self, name: &str) -> Option<f64> {
        self.0.get(name)?.as_number()
    }

    fn flag(&self, name: &str) -> bool {
        self.0.get(name).and_then(Section::as_flag).unwrap_or(false)
    }

    /// A number from 0 up. The client writes -1 when there is none.
    fn index(&self, name: &str) -> Option<u32> {
        self.number(name)
            .filter(|&index| index >= 0.0)
            .map(|index| index as u32)
    }

    fn seconds(&self, name: &str) -> Option<Duration> {
        Duration::try_from_secs_f64(self.number(name)?).ok()
    }

    fn gpu(&self) -> Option<GpuAssignment> {
        let gpu_type = self.text("gpu_type");
        let usage = self.number("gpu_usage").filter(|&usage| usage > 0.0);
        // A coprocessor of a type that the volunteer declared comes with a share but no name.
        if gpu_type.is_empty() && usage.is_none() {
            return None;
        }
        let opencl_index = self.index("gpu_opencl_dev_index");
        Some(GpuAssignment {
            vendor: GpuVendor::from_name(&gpu_type),
            device_num: self.index("gpu_device_num").or(opencl_index).unwrap_or(0),
            opencl_index,
            usage: usage.unwrap_or(1.0),
        })
    }

    /// The priority that the client gives the task. `special` is the client's word for a task that
    /// uses a GPU or less than one CPU.
    fn priority(&self, special: bool) -> Option<Priority> {
        if self.flag("no_priority_change") {
            return None;
        }
        let (setting, default) = match special {
            true => ("process_priority_special", Priority::BelowNormal),
            false => ("process_priority", Priority::Idle),
        };
        Some(self.index(setting).map_or(default, Priority::from_setting))
    }
}
