//! The audits of one engine thread. The engine calls it once in each stage.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use pulsefold_core::plan::{Resampling, ScoredRange, SeriesPlan};
use pulsefold_opencl::Fault;
use rayon::ThreadPoolBuilder;

use super::pacing::Pacing;
use super::recompute::{random_below, score_row};
use crate::cpu::{Cpu, Isa};
use crate::lock::lock;
use crate::stages::{Audited, Condition, Samples, Summary};

/// A chunk that a device has just scored.
pub struct Chunk<'a> {
    /// The number and the plan of its range.
    pub range: usize,
    pub plan: &'a ScoredRange,
    pub rows: Range<usize>,
    /// One for each member of the batch.
    pub summaries: &'a [Summary],
}

/// What an audit may fetch from the device about the chunk in hand.
pub trait Evidence {
    /// A member's running sum, without its leading zero.
    fn running_sum(&mut self, member: usize) -> Result<Vec<i32>, Fault>;

    /// A member's score at each width, for the trial period with this index in the chunk.
    fn row(&mut self, member: usize, index: usize) -> Result<Vec<i32>, Fault>;
}

pub struct Auditor<'a> {
    pacing: &'a Mutex<Pacing>,
    pause: &'a (dyn Fn() + Sync),
    /// Whether the trial that is under audit is this engine thread's.
    claimed: bool,
    /// The member of the batch that is audited if any is.
    member: usize,
    /// That member as the CPU conditioned it, kept until its first trial begins.
    conditioned: Option<(Cpu<'a>, Vec<i32>)>,
    /// That member's running sum. It is empty until it has been computed or fetched.
    sum: Vec<i32>,
}

impl<'a> Auditor<'a> {
    pub fn new(pacing: &'a Mutex<Pacing>, pause: &'a (dyn Fn() + Sync)) -> Auditor<'a> {
        Auditor {
            pacing,
            pause,
            claimed: false,
            member: 0,
            conditioned: None,
            sum: Vec::new(),
        }
    }

    /// Which member of the batch is audited in the trials that have begun.
    pub fn audited(&self) -> Audited {
        match self.claimed {
            true => Audited::Member(self.member),
            false => Audited::Nobody,
        }
    }

    /// A batch is about to be conditioned. If an audit is due, conditions one member on the CPU.
    /// `read_back` fetches one series of a DM group.
    pub fn begin_batch<DmGroup>(
        &mut self,
        plan: &Arc<SeriesPlan>,
        members: usize,
        samples: &Samples<DmGroup>,
        read_back: impl FnOnce(&DmGroup, usize) -> Result<Vec<i32>, Fault>,
    ) -> Result<()> {
        let member = random_below(members);
        self.member = member;
        if !self.claim() {
            return Ok(());
        }
        self.timed(|auditor| {
            // With one thread of its own, an audit's duration is its cost, and it does not hold up
            // the reading of other series.
            let thread = Arc::new(ThreadPoolBuilder::new().num_threads(1).build()?);
            let mut cpu = Cpu::new(Isa::best(), Some(thread), auditor.pause);
            let series = match *samples {
                Samples::Stored(read) => {
                    cpu.condition(plan, 1, Samples::Stored(&|_, out| read(member, out)))?
                }
                Samples::Dedispersed(group, index) => {
                    let series = read_back(group, index + member)?;
                    cpu.condition(plan, 1, Samples::Dedispersed(&vec![series], 0))?
                }
            };
            let series = series.into_integers();
            auditor.conditioned = Some((cpu, series));
            Ok(())
        })
    }

    /// The batch is about to be normalised for its next trials.
    pub fn begin_trials(&mut self, resampling: Resampling) {
        self.sum = Vec::new();
        if let Some((mut cpu, series)) = self.conditioned.take() {
            self.sum = self.timed(|_| cpu.running_sum(&series, resampling));
        } else {
            self.claim();
        }
    }

    /// Recomputes the strongest row of a chunk and a random one, for each member that is due.
    pub fn check(&mut self, chunk: Chunk, device: &mut impl Evidence) -> Result<(), Fault> {
        let is_unproven = lock(self.pacing).is_unproven(chunk.range);
        for (member, summary) in chunk.summaries.iter().enumerate() {
            let strongest = summary.points.iter().flatten().max_by_key(|point| point.1);
            let due = (self.claimed || is_unproven) && member == self.member;
            if lock(self.pacing).wants(strongest.map_or(0, |point| point.1), due) {
                let random = chunk.rows.start + random_below(chunk.rows.len());
                let rows = strongest
                    .map(|point| point.0 as usize)
                    .into_iter()
                    .chain([random]);
                self.timed(|auditor| auditor.compare(&chunk, device, member, rows))?;
            }
        }
        if is_unproven {
            lock(self.pacing).prove(chunk.range);
        }
        Ok(())
    }

    fn compare(
        &mut self,
        chunk: &Chunk,
        device: &mut impl Evidence,
        member: usize,
        rows: impl Iterator<Item = usize>,
    ) -> Result<(), Fault> {
        let mut other = Vec::new();
        let sum = if member == self.member {
            &mut self.sum
        } else {
            &mut other
        };
        if sum.is_empty() {
            *sum = device.running_sum(member)?;
            sum.insert(0, 0);
        }
        for row in rows {
            (self.pause)();
            if device.row(member, row - chunk.rows.start)? != score_row(chunk.plan, sum, row) {
                return Err(Fault::wrong_answer("a row's scores differ from the CPU's"));
            }
        }
        Ok(())
    }

    /// Ends this engine thread's audit if it has one, and starts another if one is due.
    fn claim(&mut self) -> bool {
        let mut pacing = lock(self.pacing);
        if self.claimed {
            pacing.release();
        }
        self.claimed = pacing.claim();
        self.claimed
    }

    /// Counts the duration of `work` as time spent on audits.
    fn timed<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let began = Instant::now();
        let outcome = work(self);
        lock(self.pacing).spend(began.elapsed().as_secs_f64());
        outcome
    }
}

/// An engine thread that ends leaves the audits to the others.
impl Drop for Auditor<'_> {
    fn drop(&mut self) {
        if self.claimed {
            lock(self.pacing).release();
        }
    }
}
