//! Getting a device ready for a job: kernels that work, and lanes that fit its memory.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use super::audit::{Auditor, Schedule};
use super::condition::Conditioner;
use super::device::{Device, Programs};
use super::layout::Layout;
use super::link::Link;
use super::variant::Variant;
use super::{OpenCl, passes, tune};
use crate::cpu::{Cpu, Isa};
use crate::known_answer::{self, Case};
use crate::schedule::{Work, lock};
use crate::{Observer, Timings, TrialState};
use pulsefold_core::job::{Input, Job};
use pulsefold_core::plan::{RangePlan, SeriesPlan};
use pulsefold_core::result::TrialResult;
use pulsefold_opencl::{Fault, Gpu};

/// Rows in the transforms of the known-answer test: enough for two passes of any kernel.
const TEST_ROWS: usize = 75;

/// A device with kernels chosen for one job.
pub struct Session<'a> {
    pub(super) programs: Arc<Programs>,
    threads: Arc<rayon::ThreadPool>,
    pub(super) pause: &'a (dyn Fn() + Sync),
    /// For each range.
    pub variants: Vec<Variant>,
}

impl<'a> Session<'a> {
    /// Takes `variant` for each of `ranges` ranges, untested.
    pub fn with(
        gpu: &Arc<Gpu>,
        variant: &Variant,
        ranges: usize,
        threads: &Arc<rayon::ThreadPool>,
        pause: &'a (dyn Fn() + Sync),
    ) -> Session<'a> {
        Session {
            programs: Arc::new(Programs::new(gpu.clone())),
            threads: threads.clone(),
            pause,
            variants: vec![variant.clone(); ranges],
        }
    }

    /// Takes the best kernels that build, launch and pass the known-answer test.
    pub fn open(
        gpu: &Arc<Gpu>,
        overrides: &Overrides,
        job: &Job,
        plan: &Arc<SeriesPlan>,
        threads: &Arc<rayon::ThreadPool>,
        pause: &'a (dyn Fn() + Sync),
    ) -> Result<Session<'a>> {
        gpu.could_hold(&Conditioner::buffers(plan))?;
        let tiers = overrides.variant.as_ref().map_or_else(
            || Variant::tiers(gpu.info()),
            |only| vec![vec![only.clone()]],
        );
        // One fault may be chance, so it costs only smaller launches.
        let start = (gpu.settings().caution as usize / 2).min(tiers.len() - 1);
        let mut session = Session::with(gpu, &tiers[start][0], 0, threads, pause);
        let mut tier = start;
        loop {
            session.variants = tune::recalled(gpu, &tiers[tier], plan);
            let tunes = tiers[tier].len() > 1 && (overrides.tune || tune::is_worthwhile(job, plan));
            let tuning = |session: &mut Session| match tunes {
                true => tune::measure(session, &tiers[tier], job, plan),
                false => Ok(()),
            };
            let Err(error) = session.test_around(tuning, job, plan) else {
                gpu.note_passed(tier);
                break;
            };
            let fault = error
                .downcast_ref::<Fault>()
                .filter(|fault| blames_kernels(fault, gpu.has_passed(tier)));
            let (Some(fault), Some(next)) = (fault, tiers.get(tier + 1)) else {
                return Err(error);
            };
            log::info!(
                "stepping down from the kernels \"{}\" to \"{}\": {fault}",
                tiers[tier][0],
                next[0]
            );
            tier += 1;
        }
        let names: Vec<String> = session.variants.iter().map(Variant::to_string).collect();
        log::debug!("kernels for each range: {}", names.join("; "));
        Ok(session)
    }

    /// Tests the kernels, and again if `tuning` chooses others: the variants together decide the
    /// size of the groups that condition and find peaks, so those kernels may be new too.
    pub fn test_around(
        &mut self,
        tuning: impl FnOnce(&mut Session) -> Result<()>,
        job: &Job,
        plan: &SeriesPlan,
    ) -> Result<()> {
        self.test(job, plan)?;
        let tested = self.variants.clone();
        tuning(self)?;
        if self.variants != tested {
            self.test(job, plan)?;
        }
        Ok(())
    }

    /// The known-answer test: small cases through every kernel that the job will launch.
    fn test(&self, job: &Job, plan: &SeriesPlan) -> Result<()> {
        for (index, variant) in self.variants.iter().enumerate() {
            self.test_range(job, plan, index, variant)?;
        }
        if let Input::Filterbank(_) = job.input {
            let device = self.device(Vec::new(), plan, 1, false);
            let found = known_answer::dedispersion(&mut self.lane(&device, false)?)?;
            if found
                != known_answer::dedispersion(&mut Cpu::new(
                    Isa::best(),
                    Some(self.threads.clone()),
                    self.pause,
                ))?
            {
                return Err(Fault::wrong_answer("dedispersion fails the known-answer test").into());
            }
        }
        Ok(())
    }

    pub(super) fn test_range(
        &self,
        job: &Job,
        plan: &SeriesPlan,
        index: usize,
        variant: &Variant,
    ) -> Result<()> {
        let range = &plan.ranges[index];
        let Some(first) = range.transforms.first() else {
            return Ok(());
        };
        let (layout, rows) = (Layout::new(variant, range), first.rows.min(TEST_ROWS));
        // All of them now, so that a kernel that does not build is met here and not in the job.
        layout
            .sources(range)
            .iter()
            .try_for_each(|source| self.programs.get(source).map(drop))?;
        let (layout, transforms, rows) = layout.for_trial_run(range, rows);
        let case = self.threads.install(|| {
            Case::like(
                &job.ranges[index],
                rows,
                transforms,
                plan.notch.is_some() && index == 0,
            )
        });
        let device = self.device(vec![layout], &case.plan, 1, false);
        if case.answer(&mut self.lane(&device, false)?)?
            != case.answer(&mut Cpu::new(
                Isa::best(),
                Some(self.threads.clone()),
                self.pause,
            ))?
        {
            return Err(Fault::wrong_answer("it fails the known-answer test").into());
        }
        Ok(())
    }

    /// Shares the memory among `lanes` lanes for `plan`, and for dedispersed series if need be.
    pub(super) fn device(
        &self,
        layouts: Vec<Layout>,
        plan: &SeriesPlan,
        lanes: usize,
        dedisperses: bool,
    ) -> Device {
        let gpu = &self.programs.gpu;
        let (memory, buffer) = (
            gpu.memory_budget() as usize / 4,
            gpu.max_buffer() as usize / 4,
        );
        // Room for two batches, since lanes may still be loading the last while the next is made.
        let batch_words = if dedisperses {
            (memory / 6).min(buffer).min(1 << 30)
        } else {
            0
        };
        let spare = (memory.saturating_sub(2 * batch_words) / lanes)
            .saturating_sub(Conditioner::words(plan));
        let each = (spare / 5).min(buffer.saturating_sub(1 << 17)).max(1 << 16);
        let variants = self.variants.iter();
        // `running_sum` takes 76 bytes of local memory for each work-item.
        let group = variants
            .map(|variant| variant.group.min(variant.local / 76))
            .min()
            .unwrap_or(1);
        Device {
            threads: self.threads.clone(),
            programs: self.programs.clone(),
            group: 1 << group.clamp(1, 256).ilog2(),
            layouts,
            score_words: each.min(1 << 27),
            work_words: each.min(1 << 27),
            batch_words,
            audits: Schedule::new(),
            turn: Mutex::new(()),
        }
    }

    /// The device as `lanes` lanes of this session's variants see it.
    pub fn device_for(&self, plan: &SeriesPlan, lanes: usize, dedisperses: bool) -> Device {
        let layouts = self
            .variants
            .iter()
            .zip(&plan.ranges)
            .map(|(variant, range)| Layout::new(variant, range));
        self.device(layouts.collect(), plan, lanes, dedisperses)
    }

    pub fn lane<'b>(&self, device: &'b Device, audited: bool) -> Result<OpenCl<'b>, Fault>
    where
        'a: 'b,
    {
        Ok(OpenCl {
            device,
            link: Link::new(device, self.pause)?,
            conditioner: Conditioner::default(),
            scorer: Default::default(),
            auditor: audited.then(|| Auditor::new(&device.audits, self.pause)),
            plan: None,
            members: 0,
            stopwatch: Default::default(),
        })
    }
}

/// How many lanes keep the device busy while each waits for the host, if they fit.
fn lanes(gpu: &Gpu, plan: &SeriesPlan) -> usize {
    let wanted = match gpu.info().is_cpu || gpu.has_watchdog() {
        true => 2,
        false => ((1 << 26) / plan.shape.nsamples).clamp(3, 6),
    };
    let transform = plan
        .ranges
        .iter()
        .map(|range| passes::largest(range as &RangePlan))
        .max()
        .unwrap_or(0);
    let words = Conditioner::words(plan) + 5 * transform.max(1 << 23);
    (gpu.memory_budget() as usize / 4 * 2 / 3 / words).clamp(1, wanted)
}

/// How a run on a device differs from the usual one, for measurements.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub variant: Option<Variant>,
    pub lanes: Option<usize>,
    /// Whether to time the variants however small the job is.
    pub tune: bool,
}

/// Runs trials on `gpu`. If its memory runs out, goes on from where they stand with less.
pub fn run(
    gpu: &Arc<Gpu>,
    overrides: &Overrides,
    work: Work,
    trials: Vec<(usize, TrialState)>,
) -> Result<Timings> {
    let Some(&(first, _)) = trials.first() else {
        return Ok(Timings::new());
    };
    let pause = || work.observer.pause_point();
    let plan = crate::plan_on(
        work.threads,
        work.job,
        work.job.shape(work.job.series_of(first)),
    );
    let progress = Progress {
        observer: work.observer,
        left: Mutex::new(trials.into_iter().collect()),
    };
    let attempt = || {
        let session = Session::open(gpu, overrides, work.job, &plan, work.threads, &pause)?;
        let trials: Vec<_> = lock(&progress.left).clone().into_iter().collect();
        let lanes = overrides
            .lanes
            .unwrap_or_else(|| lanes(gpu, &plan))
            .min(trials.len())
            .max(1);
        let device =
            session.device_for(&plan, lanes, matches!(work.job.input, Input::Filterbank(_)));
        // The first audit may fall on a trial that resumes beyond a range, or has no rows in it.
        let passed = trials.iter().map(|(_, state)| state.ranges_done()).max();
        lock(&device.audits).unproven = (0..plan.ranges.len())
            .filter(|&range| Some(range) < passed || plan.ranges[range].rows == 0)
            .collect();
        let engines = (0..lanes)
            .map(|_| session.lane(&device, true))
            .collect::<Result<_, _>>()?;
        Work {
            observer: &progress,
            ..work
        }
        .run(engines, trials, Some(plan.clone()))
    };
    loop {
        let budget = gpu.memory_budget();
        match attempt() {
            Err(error)
                if error.downcast_ref().is_some_and(Fault::is_out_of_memory)
                    && (1 << 20..budget).contains(&gpu.memory_budget()) =>
            {
                log::info!("{error:#}; going on with {} MiB", gpu.memory_budget() >> 20);
            }
            outcome => return outcome,
        }
    }
}

/// Whether simpler kernels may cure a fault in their test. Kernels that passed before and are wrong
/// now show a failing card, whose work the supervisor must withdraw.
fn blames_kernels(fault: &Fault, passed_before: bool) -> bool {
    let relapse = passed_before && matches!(fault, Fault::WrongAnswer(_));
    !(relapse || fault.is_fatal() || fault.is_out_of_memory())
}

/// Passes everything on, and keeps the state of the unfinished trials.
struct Progress<'a> {
    observer: &'a dyn Observer,
    left: Mutex<BTreeMap<usize, TrialState>>,
}

impl Observer for Progress<'_> {
    fn pause_point(&self) {
        self.observer.pause_point();
    }

    fn advanced(&self, trial: usize, state: &TrialState) {
        lock(&self.left).insert(trial, state.clone());
        self.observer.advanced(trial, state);
    }

    fn finished(&self, trial: usize, result: TrialResult) {
        lock(&self.left).remove(&trial);
        self.observer.finished(trial, result);
    }

    fn cancelled(&self) -> bool {
        self.observer.cancelled()
    }

    fn computed(&self) {
        self.observer.computed();
    }

    fn audit_passed(&self) {
        self.observer.audit_passed();
    }

    fn failed(&self, error: &anyhow::Error) {
        self.observer.failed(error);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_answer_from_kernels_that_have_passed_blames_the_card() {
        let wrong = Fault::wrong_answer("it fails the known-answer test");
        assert!(blames_kernels(&wrong, false));
        assert!(!blames_kernels(&wrong, true));
    }
}
