//! `pulsefold install`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use boinc_api::GpuVendor;

use super::output::print;
use crate::deploy::install::{self, Card, Project, Request};
use pulsefold_engine::Isa;
use pulsefold_opencl::process::Launcher;
use pulsefold_opencl::{Depth, Device, Info, discover};

/// Set up a BOINC project on this computer to run this program
///
/// Copies the program into the project's folder, and writes app_info.xml, app_config.xml and an
/// empty pulsefold_cmdline.txt. Other apps and queued tasks are kept, and what is replaced is
/// backed up. Run it again after changing a GPU or to change an option.
#[derive(clap::Args, Debug)]
pub struct Args {
    #[command(flatten)]
    target: Target,

    /// What the project calls the application [default: as last time, else pulsefold]
    #[arg(long, alias = "app", value_name = "NAME", value_parser = app_name)]
    app_name: Option<String>,

    /// Threads in a CPU task [default: as app_config.xml has it, else 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    threads: Option<u32>,

    /// Tasks that share a GPU [default: as app_config.xml has it, else 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=16))]
    tasks_per_gpu: Option<u32>,

    /// Take no CPU tasks
    #[arg(long, conflicts_with = "no_gpu")]
    no_cpu: bool,

    /// Take no GPU tasks
    #[arg(long)]
    no_gpu: bool,
}

/// The options that `install` and `uninstall` share.
#[derive(clap::Args, Debug)]
pub struct Target {
    /// The project's URL, or its folder
    #[arg(value_name = "PROJECT", group = "which")]
    project: Option<PathBuf>,

    /// The project's folder, under `projects` in BOINC's data directory
    #[arg(long, value_name = "DIR", group = "which", conflicts_with = "data_dir")]
    project_dir: Option<PathBuf>,

    /// The project's URL
    #[arg(long, alias = "url", value_name = "URL", group = "which")]
    project_url: Option<String>,

    /// BOINC's data directory, if it is not in a usual place
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// Show the changes and make none
    #[arg(long)]
    pub dry_run: bool,

    /// Go ahead even if BOINC would discard queued tasks
    #[arg(long)]
    pub force: bool,
}

impl Target {
    pub fn find(&self) -> Result<Project> {
        let is_folder = |path: &&Path| path.is_dir() || path.is_absolute() || path.starts_with(".");
        let named = self.project.as_deref();
        if let Some(folder) = self.project_dir.as_deref().or(named.filter(is_folder)) {
            // Windows turns the \" that ends "C:\a folder\" into a quotation mark.
            let mended = folder.to_str().and_then(|text| text.strip_suffix('"'));
            return Project::at(mended.filter(|_| cfg!(windows)).map_or(folder, Path::new));
        }
        let url = named.map(Path::to_string_lossy);
        Project::with_url(
            self.project_url.as_deref().or(url.as_deref()),
            self.data_dir.as_deref(),
        )
    }
}

fn app_name(text: &str) -> Result<String, &'static str> {
    let plain = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    match (1..=100).contains(&text.len()) && text.chars().all(plain) {
        true => Ok(text.to_owned()),
        false => Err("expected the app's short name: letters, digits, `_`, `-` and `.`"),
    }
}

fn usable_cards() -> Vec<Card> {
    let inventory = discover(Depth::Thorough, &Launcher::ThisProgram);
    let card = |device: &Device| Card {
        name: device
            .info
            .board
            .as_ref()
            .unwrap_or(&device.info.name)
            .clone(),
        coprocessor: coprocessor(&device.info),
        device_name: device.info.name.clone(),
        peak_operations: device.info.peak_operations(),
    };
    let cards: Vec<_> = inventory.gpus().into_iter().map(card).collect();
    if cards.is_empty() {
        log::info!("no usable GPU was found; `pulsefold devices` tells why");
    }
    cards
}

/// What the client calls a GPU's kind. It goes by the vendor, and for an unknown one by the name.
fn coprocessor(info: &Info) -> String {
    match GpuVendor::from_name(&info.vendor) {
        GpuVendor::Other(_) => info.name.clone(),
        known => known.gpu_type().to_owned(),
    }
}

pub fn run(args: Args) -> Result<()> {
    let attempt = || {
        let project = args.target.find()?;
        let request = Request {
            app: args.app_name.clone(),
            cpu: !args.no_cpu,
            cards: if args.no_gpu {
                Vec::new()
            } else {
                usable_cards()
            },
            vectors: Isa::best().name.to_owned(),
            threads: args.threads,
            tasks_per_gpu: args.tasks_per_gpu,
            force: args.target.force,
        };
        install::install(&project, &request)?.carry_out(args.target.dry_run)
    };
    print(&attempt().map_err(install::with_access_hint)?)
}
