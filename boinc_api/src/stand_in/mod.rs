//! A BOINC client to test applications against, on any platform. Needs the feature `stand-in`.
//!
//! A [`StandIn`] is a client with one task. It lays out the slot and the project directory as the
//! real client does. Each [`Run`] is one start of the application: it gets heartbeats and whatever
//! requests the test makes, and its exit is judged by the real client's rules.
//!
//! ```no_run
//! use boinc_api::stand_in::{StandIn, Verdict};
//! use std::process::Command;
//!
//! # fn main() -> std::io::Result<()> {
//! let mut client = StandIn::new(std::env::temp_dir().join("my_test"))?;
//! client.input("in", "1000000")?;
//! let output = client.output("out")?;
//!
//! let mut run = client.launch(&mut Command::new("/path/to/my_app"))?;
//! run.wait_until(|seen| seen.fraction_done > 0.0)?;
//! run.suspend();
//! run.quit();
//! assert_eq!(run.wait()?, Verdict::Quit);
//!
//! let mut run = client.launch(&mut Command::new("/path/to/my_app"))?;
//! assert_eq!(run.wait()?, Verdict::Success);
//! assert_eq!(std::fs::read_to_string(output)?, "78498\n");
//! # Ok(())
//! # }
//! ```
//!
//! Unlike the real client it passes requests on at once and reads every status, so tests are quick.

mod files;
mod memory;
mod run;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use memory::Memory;
pub use run::{Run, Seen, Verdict};

use self::files::{NEWLINE, read_text, write_init_data};
use crate::{GpuAssignment, names};

const PROJECT: &str = "projects/stand_in";

/// A stand-in BOINC client with one task. See the [module](self).
#[derive(Debug)]
pub struct StandIn {
    directory: PathBuf,
    elements: BTreeMap<String, String>,
    memory: Memory,
    patience: Duration,
    /// The task's CPU time at its last checkpoint, which the next run starts from.
    saved_cpu_time: Arc<Mutex<f64>>,
}

impl StandIn {
    /// Makes `directory` a client's data directory, with a CPU task whose client is this process.
    pub fn new(directory: impl AsRef<Path>) -> io::Result<StandIn> {
        let mut client = StandIn {
            directory: std::path::absolute(directory)?,
            elements: BTreeMap::new(),
            memory: Memory::default(),
            patience: Duration::from_secs(120),
            saved_cpu_time: Arc::default(),
        };
        std::fs::create_dir_all(client.slot())?;
        std::fs::create_dir_all(client.project_dir())?;
        let (boinc_dir, project_dir) = (client.directory.clone(), client.project_dir());
        client
            .set("boinc_dir", boinc_dir.display())
            .set("project_dir", project_dir.display());
        client
            .set("major_version", 7)
            .set("minor_version", 20)
            .set("release", 5);
        client.set("app_name", "app").set("app_version", 100);
        client
            .set("wu_name", "task")
            .set("result_name", "task_0")
            .set("slot", 0);
        client.set("authenticator", "stand_in_authenticator");
        client
            .set("checkpoint_period", 60)
            .set("ncpus", 1)
            .set("client_pid", std::process::id());
        client
            .set("gpu_type", "")
            .set("gpu_device_num", -1)
            .set("gpu_opencl_dev_index", -1);
        Ok(client)
    }

    /// The task's slot directory.
    pub fn slot(&self) -> PathBuf {
        self.directory.join("slots").join("0")
    }

    /// The project's directory.
    pub fn project_dir(&self) -> PathBuf {
        self.directory.join(PROJECT)
    }

    /// Sets an element of `init_data.xml`, such as `checkpoint_period` or `project_preferences`.
    /// The value is written as it is, unescaped.
    ///
    /// To stage the client's death, set `client_pid` to a process that the test starts before the
    /// application; then end that process and call [`Run::fall_silent`]. A `client_pid` of 0 is a
    /// client that gives none.
    pub fn set(&mut self, element: &str, value: impl ToString) -> &mut StandIn {
        self.elements.insert(element.to_owned(), value.to_string());
        self
    }

    /// Makes it a GPU task.
    pub fn assign_gpu(&mut self, gpu: &GpuAssignment) -> &mut StandIn {
        self.set("gpu_type", gpu.vendor.gpu_type())
            .set("gpu_device_num", gpu.device_num);
        self.set(
            "gpu_opencl_dev_index",
            gpu.opencl_index.map_or(-1, i64::from),
        );
        self.set("gpu_usage", gpu.usage).set("ncpus", 0.2)
    }

    /// Chooses the kind of shared memory.
    pub fn use_memory(&mut self, memory: Memory) -> &mut StandIn {
        self.memory = memory;
        self
    }

    /// How long [`Run::wait`] and [`Run::wait_until`] wait before they fail; two minutes at first.
    pub fn set_patience(&mut self, patience: Duration) -> &mut StandIn {
        self.patience = patience;
        self
    }

    /// Puts an input file in the project directory, and a link to it in the slot.
    pub fn input(&mut self, open_name: &str, contents: impl AsRef<[u8]>) -> io::Result<PathBuf> {
        let path = self.output(open_name)?;
        std::fs::write(&path, contents)?;
        Ok(path)
    }

    /// Puts a link in the slot, and gives the path at which the output should appear.
    pub fn output(&mut self, open_name: &str) -> io::Result<PathBuf> {
        let physical = format!("task_{open_name}");
        let escaped = quick_xml::escape::minimal_escape(&physical);
        let link = format!("<soft_link>../../{PROJECT}/{escaped}</soft_link>{NEWLINE}");
        std::fs::write(self.slot().join(open_name), link)?;
        Ok(self.project_dir().join(physical))
    }

    /// Starts `command` in the slot, as the client would. Give the program's absolute path.
    pub fn launch(&self, command: &mut Command) -> io::Result<Run> {
        let mut run = self.serve()?;
        // On Windows the application must redirect standard error itself.
        let stderr = match cfg!(windows) {
            true => Stdio::null(),
            false => File::options()
                .append(true)
                .create(true)
                .open(self.slot().join(names::STDERR))?
                .into(),
        };
        command
            .current_dir(self.slot())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(stderr);
        run.child = Some(command.spawn()?);
        Ok(run)
    }

    /// Gets the slot ready and acts as the client, but starts no process. Start a task in this one
    /// with [`Options::slot`](crate::Options::slot).
    pub fn serve(&self) -> io::Result<Run> {
        let slot = self.slot();
        let memory = memory::Created::new(&slot, self.memory)?;
        let mut elements = self.elements.clone();
        elements.insert(memory.element.0.into(), memory.element.1.clone());
        let saved_cpu_time = *run::lock(&self.saved_cpu_time);
        elements
            .entry("wu_cpu_time".into())
            .or_insert(format!("{saved_cpu_time:.6}"));
        write_init_data(&slot, &elements)?;
        crate::fs::remove(slot.join(names::TEMPORARY_EXIT)).map_err(io::Error::other)?;
        Run::new(
            slot,
            elements,
            memory,
            Arc::clone(&self.saved_cpu_time),
            self.patience,
        )
    }

    /// What the task has written to `stderr.txt`, in all its runs.
    pub fn stderr(&self) -> String {
        read_text(&self.slot().join(names::STDERR)).unwrap_or_default()
    }
}
