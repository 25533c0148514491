//! `pulsefold campaign submit` and `free`, for a split that was made by hand.

use std::path::{Path, PathBuf};

use anyhow::Result;
use pulsefold_support::text::counted;

use super::policy::PolicyOptions;
use crate::cli::output::print;
use crate::deploy::server::lone_split::LoneSplit;
use crate::deploy::server::project::Project;

/// Send the tasks of one split, outside the campaign; a split's create_work.sh runs this
///
/// It is safe to run again, and sends only what has not been sent.
#[derive(clap::Args, Debug)]
pub struct SubmitArgs {
    /// The folder that `split` wrote, which must stay where it is
    #[arg(value_name = "DIR")]
    split: PathBuf,

    /// Send once more just the tasks that this file names, as `merge` lists them
    #[arg(long, value_name = "FILE")]
    again: Option<PathBuf>,

    #[command(flatten)]
    policy: PolicyOptions,
}

/// Remove the data of a submitted split from the downloads and from volunteers' disks
#[derive(clap::Args, Debug)]
pub struct FreeArgs {
    /// The folder that `split` wrote, which is left as it is
    #[arg(value_name = "DIR")]
    split: PathBuf,
}

pub fn submit(args: SubmitArgs, project: &Path) -> Result<()> {
    let project = Project::open(project)?;
    let split = LoneSplit::open(&project, &args.split)?;
    let mut policy = split.last_policy();
    args.policy.apply(&mut policy);
    let count = split.submit(&policy, args.again.as_deref())?;
    print(&format!(
        "submitted {}; their results will gather in {}\n",
        counted(count, "task", "tasks"),
        split.results().display()
    ))
}

pub fn free(args: FreeArgs, project: &Path) -> Result<()> {
    let project = Project::open(project)?;
    let split = LoneSplit::open(&project, &args.split)?;
    split.free()?;
    let results = split.results();
    print(&format!(
        "freed; the results stay in {}\n",
        results.display()
    ))
}
