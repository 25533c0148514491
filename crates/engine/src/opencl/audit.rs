//! Recomputing rows on the CPU, which sees the faults that leave a row's sum intact.
//!
//! The CPU takes longer over one row than a fast card over a whole trial, so audits are paced: the
//! first trial, any later one while they have taken under `SHARE` of the time, and any whose best
//! peak is well above all that were audited before. `engine::outlet` holds back what other lanes
//! compute during the first.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;

use super::Batch;
use super::link::Link;
use super::scores::Scorer;
use crate::arithmetic::sum_at;
use crate::cpu::{Cpu, Isa};
use crate::interface::{Audit, Engine, Samples, Summary};
use crate::reference::score_profile;
use crate::schedule::lock;
use pulsefold_core::plan::{Resampling, ScoredRange, SeriesPlan};
use pulsefold_kernels::tree::Term;
use pulsefold_opencl::{Buffer, Fault};

/// Of one core's time.
const SHARE: f64 = 0.03;

pub fn random_below(bound: usize) -> usize {
    RandomState::new().hash_one(()) as usize % bound
}

/// When the next audit of any lane is due.
pub struct Schedule {
    began: Instant,
    spent: f64,
    /// Whether a lane is in the middle of one, whose cost is not yet known.
    busy: bool,
    strongest: i32,
    /// Ranges that the first audit may miss. Every lane audits them until one has passed.
    pub unproven: BTreeSet<usize>,
}

impl Schedule {
    pub fn new() -> Mutex<Schedule> {
        Mutex::new(Schedule {
            began: Instant::now(),
            spent: 0.0,
            busy: false,
            strongest: 0,
            unproven: BTreeSet::new(),
        })
    }

    /// Whether to audit a unit whose best score is `score`.
    fn wants(&mut self, score: i32, is_due: bool) -> bool {
        let wanted = is_due || score > self.strongest + self.strongest / 4;
        if wanted {
            self.strongest = self.strongest.max(score);
        }
        wanted
    }

    fn claim(&mut self) -> bool {
        let due = !self.busy && self.spent <= SHARE * self.began.elapsed().as_secs_f64();
        self.busy |= due;
        due
    }
}

/// A unit that has just been scored.
pub struct Unit<'a> {
    pub range: usize,
    pub plan: &'a ScoredRange,
    pub rows: Range<usize>,
    pub summaries: &'a [Summary],
    pub scorer: &'a Scorer,
    pub sum: &'a Buffer,
}

pub struct Auditor<'a> {
    schedule: &'a Mutex<Schedule>,
    pause: &'a (dyn Fn() + Sync),
    /// The loaded series conditioned again, while an audit of its first trial is coming.
    twin: Option<Cpu<'a>>,
    /// The member of the gang that is under audit, and its running sum or nothing.
    member: usize,
    sum: Vec<i32>,
    /// Whether this lane has made the schedule busy.
    claimed: bool,
}

impl<'a> Auditor<'a> {
    pub fn new(schedule: &'a Mutex<Schedule>, pause: &'a (dyn Fn() + Sync)) -> Auditor<'a> {
        Auditor {
            schedule,
            pause,
            twin: None,
            member: 0,
            sum: Vec::new(),
            claimed: false,
        }
    }

    fn timed<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let began = Instant::now();
        let outcome = work(self);
        lock(self.schedule).spent += began.elapsed().as_secs_f64();
        outcome
    }

    fn claim(&mut self) -> bool {
        let mut schedule = lock(self.schedule);
        schedule.busy &= !self.claimed;
        self.claimed = schedule.claim();
        self.claimed
    }

    pub fn audit(&self) -> Audit {
        match self.claimed {
            true => Audit::Of(self.member),
            false => Audit::Skipped,
        }
    }

    pub fn load(
        &mut self,
        link: &mut Link,
        plan: &Arc<SeriesPlan>,
        members: usize,
        samples: &Samples<Batch>,
    ) -> Result<()> {
        let member = random_below(members);
        self.member = member;
        if !self.claim() {
            return Ok(());
        }
        self.timed(|auditor| {
            let thread = Arc::new(rayon::ThreadPoolBuilder::new().num_threads(1).build()?);
            let twin = auditor
                .twin
                .insert(Cpu::new(Isa::best(), Some(thread), auditor.pause));
            match *samples {
                Samples::Stored(read) => {
                    twin.load(plan, 1, Samples::Stored(&|_, out| read(member, out)))
                }
                Samples::Dedispersed(batch, index) => {
                    let series = batch.fetch(link, index + member)?;
                    twin.load(plan, 1, Samples::Dedispersed(&vec![series], 0))
                }
            }
        })
    }

    pub fn accumulate(&mut self, resampling: Resampling) -> Result<()> {
        self.sum = Vec::new();
        let Some(mut twin) = self.twin.take() else {
            self.claim();
            return Ok(());
        };
        self.timed(|_| twin.accumulate(resampling))?;
        self.sum = twin.into_running_sum();
        Ok(())
    }

    /// Recomputes a member's strongest row of the unit and a random one, if an audit is due.
    pub fn check(&mut self, link: &mut Link, unit: Unit) -> Result<(), Fault> {
        let is_unproven = lock(self.schedule).unproven.contains(&unit.range);
        for (member, summary) in unit.summaries.iter().enumerate() {
            let strongest = summary.points.iter().flatten().max_by_key(|point| point.1);
            let due = (self.claimed || is_unproven) && member == self.member;
            if lock(self.schedule).wants(strongest.map_or(0, |point| point.1), due) {
                let random = unit.rows.start + random_below(unit.rows.len());
                let rows = strongest
                    .map(|point| point.0 as usize)
                    .into_iter()
                    .chain([random]);
                self.timed(|auditor| auditor.recompute(link, &unit, member, rows))?;
            }
        }
        if is_unproven {
            lock(self.schedule).unproven.remove(&unit.range);
        }
        Ok(())
    }

    fn recompute(
        &mut self,
        link: &mut Link,
        unit: &Unit,
        member: usize,
        rows: impl Iterator<Item = usize>,
    ) -> Result<(), Fault> {
        let (len, mut other) = (unit.plan.shape.nsamples, Vec::new());
        let sum = if member == self.member {
            &mut self.sum
        } else {
            &mut other
        };
        if sum.is_empty() {
            *sum = link.fetch(unit.sum, member * len..(member + 1) * len)?;
            sum.insert(0, 0);
        }
        for row in rows {
            (self.pause)();
            if unit.scorer.row(link, member, row - unit.rows.start)?
                != score_row(unit.plan, sum, row)
            {
                return Err(Fault::wrong_answer("a row's scores differ from the CPU's"));
            }
        }
        Ok(())
    }
}

/// A lane that ends leaves the audits to the others.
impl Drop for Auditor<'_> {
    fn drop(&mut self) {
        lock(self.schedule).busy &= !self.claimed;
    }
}

/// The scores of one trial period, with each row of its stage added at its own shift.
fn score_row(plan: &ScoredRange, sum: &[i32], row: usize) -> Vec<i32> {
    let index = plan.transform_of(row);
    let transform = &plan.transforms[index];
    let (bins, step) = (transform.bins, plan.stages[transform.stage].step);
    let mut profile = vec![0_i32; bins];
    let mut terms = vec![Term::root(transform.rows, row - transform.first_row)];
    while let Some(term) = terms.pop() {
        if term.rows > 1 {
            terms.extend(term.split().into_iter().rev());
            continue;
        }
        let mut position = (term.first * bins) as u64 * step;
        let mut left = sum_at(sum, position);
        let (end, start) = profile.split_at_mut(bins - term.shift % bins);
        for bin in start.iter_mut().chain(end) {
            position += step;
            let right = sum_at(sum, position);
            *bin = bin.wrapping_add(right.wrapping_sub(left));
            left = right;
        }
    }
    score_profile(&profile, &plan.widths, plan.factors_of(index))
}
