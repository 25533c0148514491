//! `pulsefold bench`.

use std::fmt::Write;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result};
use pulsefold_core::job::{Job, SearchRange};
use pulsefold_core::result::TrialResult;
use pulsefold_core::{CheckedJob, Science, plan};
use pulsefold_engine::{Backend, Observer, Overrides, Search, TrialState, Variant};
use pulsefold_input::Data;
use pulsefold_input::simulate::{Pulsar, Simulation};

use super::isolated::{Opened, on_each_target};
use super::output::print;
use crate::run_options::{Memory, RunOptions};

/// Time a device on simulated noise
///
/// Prints the median time of each stage for one trial on its own, then the time a trial with all
/// of them overlapping as in a search. The digest is the same on every device.
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The series and the periods to search
    #[arg(long, value_enum, default_value_t = Workload::Survey)]
    shape: Workload,

    /// The version of the search
    #[arg(long, value_name = "VERSION", default_value = "1", value_parser = science)]
    science: Science,

    /// Put a pulsar of this S/N into every series
    #[arg(long, value_name = "S/N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    snr: Option<u32>,

    /// Series in each run
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    trials: u32,

    /// Runs to take the medians of
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeats: u32,

    /// For kernel work: time the first variant with these fields replaced, as JSON; repeatable
    #[arg(long, hide = true)]
    variant: Vec<String>,

    /// For kernel work: trials that overlap on an OpenCL device
    #[arg(long = "lanes", hide = true, value_name = "N")]
    engine_threads: Option<usize>,

    #[command(flatten)]
    run: RunOptions,
}

fn science(word: &str) -> Result<Science, &'static str> {
    let known = word.parse().ok().and_then(Science::numbered);
    known.ok_or("expected 1 or 2")
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
enum Workload {
    /// 2^23 samples of 64 us; periods of 0.2 to 120 s at 240 to 1040 bins
    Survey,
    /// The same with 2^18 samples
    Short,
    /// The same with 2^26 samples
    Long,
    /// 2^23 samples of 64 us; periods of 5 to 200 ms at 32 to 36 bins
    FewBins,
}

impl Workload {
    fn job(self, args: &Args, available: u64) -> Result<(CheckedJob, Data)> {
        let (science, trials) = (args.science, args.trials as usize);
        let nsamples = match self {
            Workload::Short => 1 << 18,
            Workload::Long => 1 << 26,
            Workload::Survey | Workload::FewBins => 1 << 23,
        };
        let bytes = 4 * nsamples as u64 * (trials as u64 + 4);
        anyhow::ensure!(
            bytes < available,
            "{trials} trials need {} MiB of memory; ask for fewer",
            bytes >> 20
        );
        let ranges: &[_] = match self {
            Workload::FewBins => &[(0.005, 0.2, 32, 36)],
            _ => &[
                (0.2, 0.5, 240, 260),
                (0.5, 2.0, 480, 520),
                (2.0, 120.0, 960, 1040),
            ],
        };
        let ranges = ranges.iter().map(|&(shortest, longest, fewest, most)| {
            let mut range = SearchRange::new(shortest, longest, fewest, most);
            (range.ffa.ducy_max, range.peaks.smin, range.peaks.clrad) = (0.2, 6.0, 0.1);
            range
        });
        // Stretches of one long series are as good as separate ones, and quicker to make.
        let (tsamp, apart) = (64e-6, 100_003);
        let whole = nsamples + 10_000_000;
        let pulsar = |snr: u32| Pulsar {
            snr: f64::from(snr) * (whole as f64 / nsamples as f64).sqrt(),
            ..Pulsar::default()
        };
        let simulation = Simulation {
            nsamples: whole,
            tsamp,
            pulsars: Vec::from_iter(args.snr.map(pulsar)),
            ..Simulation::default()
        };
        let noise = simulation.series()?;
        let series: Vec<&[f32]> = (0..trials)
            .map(|trial| &noise[trial * apart % (noise.len() - nsamples)..][..nsamples])
            .collect();
        let (input, data) = Data::series_in_memory(&series, tsamp)?;
        let mut job = Job::new(input, ranges.collect());
        (job.science, job.max_peaks) = (science, science.default_max_peaks());
        job.dereddening.rmed_width = 5.0;
        Ok((CheckedJob::new(job)?, data))
    }
}

/// Notes when each trial ends, and adds up the digests.
#[derive(Default)]
struct Clock(Mutex<(Vec<Instant>, u64)>);

impl Observer for Clock {
    fn pause_point(&self) {}

    fn advanced(&self, _: usize, _: &TrialState) {}

    fn finished(&self, _: usize, result: TrialResult) {
        if let Ok(mut seen) = self.0.lock() {
            seen.1 = seen.1.wrapping_add(result.digest);
        }
    }

    fn computed(&self) {
        if let Ok(mut seen) = self.0.lock() {
            seen.0.push(Instant::now());
        }
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn run(args: Args) -> Result<()> {
    on_each_target(
        &args.run,
        |Opened {
             name,
             backend,
             threads,
             ..
         }| {
            let available = Memory::of_this_computer().free;
            let (job, data) = args.shape.job(&args, available)?;
            let cost = plan::trial_costs(&job)[0];
            print(&format!(
                "{name}\n{} trials of {} samples: {:.1} million profile bins and {:.2} billion operations each\n",
                args.trials,
                job.shape(0).nsamples,
                cost.bins / 1e6,
                cost.operations / 1e9
            ))?;
            let search = Search {
                backend,
                job: &job,
                samples: &data,
                threads,
            };
            let Backend::OpenCl(gpu, _) = backend else {
                return print(&measure(&args, search, search)?);
            };
            let first = Variant::tiers(gpu.info()).remove(0).remove(0);
            let changed = args
                .variant
                .iter()
                .map(|changes| first.with(changes).map(Some).context("--variant"));
            for variant in changed.chain(args.variant.is_empty().then_some(Ok(None))) {
                let variant = variant?;
                let name = variant
                    .as_ref()
                    .map_or(String::new(), |variant| format!("{variant}\n"));
                let with = |engine_threads| {
                    Backend::OpenCl(
                        gpu.clone(),
                        Overrides {
                            variant: variant.clone(),
                            engine_threads,
                            tune: true,
                            ..Overrides::default()
                        },
                    )
                };
                let (one, many) = (with(Some(1)), with(args.engine_threads));
                let on = |backend| Search { backend, ..search };
                print(&(name + &measure(&args, on(&one), on(&many))?))?;
            }
            Ok(())
        },
    )
}

/// Times each stage with `alone`, and the pace of a search with `together`. `alone` runs one trial at
/// a time, so that its stages do not overlap.
fn measure(args: &Args, alone: Search, together: Search) -> Result<String> {
    let trials = |count: usize| {
        (0..count)
            .map(|trial| (trial, TrialState::default()))
            .collect()
    };
    let job = alone.job;
    let count = job.periodic_trials();
    // Over several trials, the first use of each buffer counts for as little as in a search.
    let apart = if matches!(alone.backend, Backend::OpenCl(..))
        || alone.threads.current_num_threads() == 1
    {
        count.min(((1 << 26) / job.shape(0).nsamples).max(2))
    } else {
        1
    };
    let (mut stages, mut walls, mut digest) = (Vec::<(String, Vec<f64>)>::new(), Vec::new(), 0);
    for _ in 0..args.repeats {
        for (stage, seconds) in alone.run(trials(apart), f64::INFINITY, &Clock::default())? {
            let place = stages
                .iter()
                .position(|known| known.0 == stage)
                .unwrap_or(stages.len());
            stages.resize(stages.len().max(place + 1), (stage, Vec::new()));
            stages[place].1.push(seconds / apart as f64);
        }
        let (clock, began) = (Clock::default(), Instant::now());
        together.run(trials(count), f64::INFINITY, &clock)?;
        let (ends, sum) = clock.0.into_inner().ok().context("a thread failed")?;
        // With enough trials, the middle half shows the steady pace without the start and the end.
        walls.push(match count {
            32.. => {
                (ends[count * 3 / 4] - ends[count / 4]).as_secs_f64()
                    / (count * 3 / 4 - count / 4) as f64
            }
            _ => began.elapsed().as_secs_f64() / count as f64,
        });
        digest = sum;
    }

    let (mut text, mut search) = (String::new(), 0.0);
    for (stage, seconds) in stages {
        let seconds = median(seconds);
        writeln!(text, "  {stage:<28}{:>10.3} ms", seconds * 1e3)?;
        if ["downsample", "fold", "last pass", "peaks"]
            .iter()
            .any(|part| stage.starts_with(part))
        {
            search += seconds;
        }
    }
    let bins = plan::trial_costs(job)[0].bins;
    for (name, seconds) in [
        ("fold, boxcars and peaks", search),
        ("a trial, overlapped", median(walls)),
    ] {
        writeln!(
            text,
            "{name:<30}{:>10.3} ms {:>9.2} billion bins/s",
            seconds * 1e3,
            bins / seconds / 1e9
        )?;
    }
    writeln!(text, "digest {digest:016x}")?;
    Ok(text)
}
