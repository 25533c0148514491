//! `pulsefold fold`.

mod list;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use pulsefold_candidates::{Spun, Timing, Wanted};
use pulsefold_formats::ephemeris::parse_par;
use pulsefold_input::{Outline, Request, Span, ToFold, allowed};
use pulsefold_support::text::{self, number};

use super::follow_up::LabelOptions;
use super::input_options::{CleaningOptions, InputOptions};
use super::output::print;
use super::run_file::{Kind, RunFile};
use super::survey::BEAMS;
use super::terminal::Terminal;
use super::typed::Typed;
use crate::api::{Plan, Science};
use crate::deploy::joint_table::Pointing;
use crate::deploy::manifest::RESULT;
use crate::pipeline::{self, Workspace, saved_science};
use crate::run_options::Threads;
use crate::runner::{Halt, Watcher};

const WHAT: &str = "What to fold";

/// Fold an observation at a given period, a pulsar's .par, or another search's candidates
///
/// The data are cleaned as for a search, and read once for all candidates. The period and the DM
/// are then refined.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// Time series (.inf, .dat, .tim) or the files of one filterbank (.fil, .fits, .sf)
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Write the table, plots and report here
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,

    #[command(flatten)]
    threads: Threads,

    #[command(flatten)]
    options: Typed<FoldOptions>,
}

#[derive(clap::Args, Debug)]
#[command(group = clap::ArgGroup::new("what").required(true))]
struct FoldOptions {
    /// The period in seconds, as it is seen in the middle of these data
    #[arg(long, short, group = "what", value_name = "SECONDS", value_parser = |word: &str| checked(word, allowed::periods), allow_negative_numbers = true, help_heading = WHAT)]
    period: Option<f64>,
    /// A pulsar's timing model, from tempo2, TEMPO, PINT or `psrcat -e`
    #[arg(long, group = "what", value_name = "FILE", help_heading = WHAT)]
    par: Option<PathBuf>,
    /// A candidates.csv, or any table with its columns period, dm and acc
    #[arg(long, group = "what", value_name = "CSV", help_heading = WHAT)]
    candidates: Option<PathBuf>,
    /// The DM in pc/cm^3 [default: that of the .par or of each candidate]
    #[arg(long, value_parser = |word: &str| checked(word, allowed::dms), allow_negative_numbers = true, help_heading = WHAT)]
    dm: Option<f64>,
    /// With --period, the acceleration in m/s^2, positive away from us [default: 0]
    #[arg(long, conflicts_with_all = ["par", "candidates"], value_parser = |word: &str| checked(word, allowed::accelerations), allow_hyphen_values = true, help_heading = WHAT)]
    acc: Option<f64>,

    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    cleaning: CleaningOptions,
    #[command(flatten)]
    labels: LabelOptions,
}

/// The number `word`, if `check` allows it as a range of one value.
fn checked(word: &str, check: fn(Span) -> Result<Span>) -> Result<f64> {
    let (low, high, step) = (number(word)?, number(word)?, None);
    Ok(check(Span { low, high, step })?.low)
}

impl FoldOptions {
    fn wanted(&self) -> Result<Vec<Wanted>> {
        let mut wanted = Vec::new();
        if let Some(period) = self.period {
            let (acceleration, epoch) = (self.acc.unwrap_or(0.0), None);
            let spin = Spun::Seen(
                Timing {
                    period,
                    acceleration,
                    epoch,
                },
                None,
            );
            wanted.push(Wanted {
                dm: None,
                spin,
                orbit: None,
            });
        }
        if let Some(path) = &self.par {
            let pulsar = text::read(path).and_then(|par| parse_par(&par));
            let pulsar = Box::new(pulsar.with_context(|| path.display().to_string())?);
            wanted.push(Wanted {
                dm: pulsar.dm,
                spin: Spun::Modelled(pulsar),
                orbit: None,
            });
        }
        if let Some(path) = &self.candidates {
            wanted = list::read(path).with_context(|| path.display().to_string())?;
        }
        // A fit may leave a DM just below 0.
        wanted
            .iter_mut()
            .for_each(|one| one.dm = self.dm.or(one.dm.map(|dm| dm.max(0.0))));
        Ok(wanted)
    }

    /// Refuses a folder in which the fold would replace another command's candidates, or its own input.
    fn check_out(&self, out: &Path) -> Result<()> {
        let is_survey = out.join(BEAMS).is_dir() && out.join("report.html").exists();
        ensure!(
            !is_survey && !out.join(RESULT).exists() && saved_science(Some(out)).is_none(),
            "{} holds a search, whose candidates a fold would replace; give another --out",
            out.display()
        );
        let is_at_risk = |file: &&PathBuf| {
            let both = file.canonicalize().ok().zip(out.canonicalize().ok());
            both.is_some_and(|(file, out)| {
                let name = file.file_name().unwrap_or_default().as_encoded_bytes();
                file.parent() == Some(&out)
                    && (name == b"candidates.csv" || name.starts_with(b"candidate_"))
            })
        };
        match self.par.iter().chain(&self.candidates).find(is_at_risk) {
            Some(file) => bail!(
                "the fold would replace {}; give another --out",
                file.display()
            ),
            None => Ok(()),
        }
    }

    /// The plan that prepares `files` for folding at `wanted`, of which there is at least one.
    fn plan(&self, files: &[PathBuf], wanted: &[Wanted]) -> Result<Plan> {
        let mut options = self.cleaning.over(self.input.options());
        (options.science, options.follow_up) = (Some(Science::Two), self.labels.follow_up());
        if let Spun::Modelled(pulsar) = &wanted[0].spin {
            options.follow_up.position = options.follow_up.position.or(pulsar.position);
        }
        let mut dms: Vec<f64> =
            Option::from_iter(wanted.iter().map(|one| one.dm)).unwrap_or_default();
        dms.sort_by(f64::total_cmp);
        dms.dedup();
        let periods = || wanted.iter().map(Wanted::rough_period);
        let periods = (
            periods().fold(f64::MAX, f64::min),
            periods().fold(0.0, f64::max),
        );
        let request = Request {
            dm: (dms.first().zip(dms.last())).map(|(&low, &high)| Span {
                low,
                high,
                step: None,
            }),
            to_fold: Some(ToFold { periods, dms }),
            ..options.request(files.to_vec())
        };
        Plan::new(Outline::new(&request)?, &options.follow_up)
    }
}

pub fn run(args: Args) -> Result<()> {
    match &args.out {
        Some(out) => args.options.check_out(out)?,
        None => args.options.labels.refuse_files()?,
    }
    let (wanted, threads) = (args.options.wanted()?, args.threads.pool()?);
    let plan = threads.install(|| args.options.plan(&args.files, &wanted))?;
    let pointing = Pointing::of(&plan.outline.job, plan.outline.provenance().beam);
    let record = RunFile::new(Kind::Fold, &args.files, args.options.words()?, pointing);
    let mut terminal = Terminal::new(None);
    let workspace = Workspace::open(args.out.as_deref())?;
    let mut watch = |status| terminal.update(status);
    let host = &mut Watcher::of_sifting(&mut watch);
    let table = pipeline::fold(
        (plan.outline, workspace),
        (wanted, plan.follow_up),
        &threads,
        host,
    );
    let table = table.map_err(Halt::into_error)?;
    drop(terminal);
    args.out.iter().try_for_each(|out| record.write(out))?;
    print(&table)
}
