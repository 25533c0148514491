//! The audits of one engine thread. The engine calls it once in each stage.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use pulsefold_core::plan::{Resampling, ScoredRange, SeriesPlan};
use pulsefold_opencl::Fault;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::pacing::Pacing;
use super::recompute::{random_below, score_row, screen_transform};
use crate::cpu::{Context, Cpu, Isa, padded};
use crate::lock::lock;
use crate::screened::Screened;
use crate::stages::{Audited, Condition, Samples, Summary};

/// A chunk that a device has just worked on.
pub struct Chunk<'a> {
    /// The number and the plan of its range.
    pub range: usize,
    pub plan: &'a ScoredRange,
    /// Its trial periods in science 1, and its transforms in science 2.
    pub parts: Range<usize>,
}

/// What an audit may fetch from the device.
pub trait Evidence {
    /// A member's running sum, without its leading zero.
    fn running_sum(&mut self, member: usize) -> Result<Vec<i32>, Fault>;
}

/// What it may also fetch about a chunk of science 1.
pub trait ScoreEvidence: Evidence {
    /// A member's score at each width, for the trial period with this index in the chunk.
    fn row(&mut self, member: usize, index: usize) -> Result<Vec<i32>, Fault>;
}

pub struct Auditor<'a> {
    pacing: &'a Mutex<Pacing>,
    pause: &'a (dyn Fn() + Sync),
    /// With one thread of its own, an audit's duration is its cost, and it does not hold up the
    /// reading of other series.
    thread: Arc<ThreadPool>,
    /// Whether the trial that is under audit is this engine thread's.
    claimed: bool,
    /// The series of the batch that is audited if any is, and its member among the running sums.
    series: usize,
    member: usize,
    /// That series as the CPU conditioned it, kept until its first trial begins.
    conditioned: Option<(Cpu<'a>, Vec<i32>)>,
    /// A packed series, which is kept so that the resampling of any of its templates can be audited.
    packed: Option<Vec<i32>>,
    /// That member's running sum. It is empty until it has been computed or fetched.
    sum: Vec<i32>,
}

impl<'a> Auditor<'a> {
    pub fn new(pacing: &'a Mutex<Pacing>, pause: &'a (dyn Fn() + Sync)) -> Result<Auditor<'a>> {
        Ok(Auditor {
            thread: Arc::new(ThreadPoolBuilder::new().num_threads(1).build()?),
            series: 0,
            pacing,
            pause,
            claimed: false,
            member: 0,
            conditioned: None,
            packed: None,
            sum: Vec::new(),
        })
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
        (self.series, self.packed) = (member, None);
        if let Samples::Conditioned(read) = *samples {
            let series = self.packed.insert(vec![0; samples.len(plan)]);
            return self.thread.install(|| read(member, series));
        }
        if !self.claim() {
            return Ok(());
        }
        self.timed(|auditor| {
            let mut cpu = Cpu::new(Isa::best(), Some(auditor.thread.clone()), auditor.pause);
            let series = match *samples {
                Samples::Stored(read) => {
                    cpu.condition(plan, 1, Samples::Stored(&|_, out| read(member, out)))?
                }
                Samples::Reduced(read) | Samples::Conditioned(read) => {
                    cpu.condition(plan, 1, Samples::Reduced(&|_, out| read(member, out)))?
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
    pub fn begin_trials(&mut self, resamplings: &[Resampling]) {
        let turn = random_below(resamplings.len());
        let resampling = resamplings[turn];
        self.member = self.series * resamplings.len() + turn;
        self.sum = Vec::new();
        if let Some((mut cpu, series)) = self.conditioned.take() {
            self.sum = self.timed(|_| cpu.running_sum(&series, resampling));
        } else if self.claim()
            && let Some(series) = self.packed.take()
        {
            let mut cpu = Cpu::new(Isa::best(), Some(self.thread.clone()), self.pause);
            self.sum = self.timed(|_| cpu.running_sum(&series, resampling));
            self.packed = Some(series);
        }
    }

    /// Recomputes the strongest row of a chunk of science 1 and a random one, for each member that
    /// is due.
    pub fn check_scores<D: ScoreEvidence>(
        &mut self,
        chunk: Chunk,
        summaries: &[Summary],
        device: &mut D,
    ) -> Result<(), Fault> {
        let strongest = |summary: &Summary| {
            let point = summary
                .points
                .iter()
                .flatten()
                .max_by_key(|point| point.1)?;
            Some((point.0 as usize, point.1))
        };
        self.check(
            &chunk,
            summaries.iter().map(strongest),
            device,
            |device, member, sum, row| match device.row(member, row - chunk.parts.start)?
                == score_row(chunk.plan, sum, row)
            {
                true => Ok(()),
                false => Err(Fault::wrong_answer("a row's scores differ from the CPU's")),
            },
        )
    }

    /// The same for the transforms of science 2, and what they `found` in each member.
    pub fn check_screened(
        &mut self,
        chunk: Chunk,
        found: &[Vec<Screened>],
        device: &mut impl Evidence,
    ) -> Result<(), Fault> {
        let strongest = |found: &Vec<Screened>| {
            let each = chunk.parts.clone().zip(found);
            let scores =
                each.flat_map(|(index, one)| one.cells.iter().map(move |best| (index, best.score)));
            scores.max_by_key(|(_, score)| *score)
        };
        let (thread, context) = (self.thread.clone(), self.context());
        self.check(
            &chunk,
            found.iter().map(strongest),
            device,
            |_, member, sum, index| {
                let expected = thread.install(|| screen_transform(context, chunk.plan, sum, index));
                match found[member][index - chunk.parts.start] == expected {
                    true => Ok(()),
                    false => Err(Fault::wrong_answer(
                        "a transform's scores differ from the CPU's",
                    )),
                }
            },
        )
    }

    /// Recomputes the 32-bit `profiles` of the trial periods `rows`, if `member` is under audit.
    pub fn check_profiles(
        &mut self,
        plan: &ScoredRange,
        member: usize,
        rows: Range<usize>,
        profiles: &[i32],
    ) -> Result<(), Fault> {
        // The audit of its chunks has left the running sum here.
        let is_due = self.audited() == Audited::Member(member) && !self.sum.is_empty();
        if is_due
            && self.timed(|own| padded::wide_profiles(own.context(), plan, &own.sum, rows))
                != profiles
        {
            return Err(Fault::wrong_answer(
                "a bright peak's profile differs from the CPU's",
            ));
        }
        Ok(())
    }

    fn context(&self) -> Context<'a> {
        Context {
            isa: Isa::best(),
            pause: self.pause,
        }
    }

    /// For each member that is due, has `compare` check the part of `chunk` with its `strongest`
    /// score and a random one. That is given the member, its running sum and the part.
    fn check<D: Evidence>(
        &mut self,
        chunk: &Chunk,
        strongest: impl Iterator<Item = Option<(usize, i32)>>,
        device: &mut D,
        compare: impl Fn(&mut D, usize, &[i32], usize) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let is_unproven = lock(self.pacing).is_unproven(chunk.range);
        for (member, strongest) in strongest.enumerate() {
            let due = (self.claimed || is_unproven) && member == self.member;
            if !lock(self.pacing).wants(strongest.map_or(0, |(_, score)| score), due) {
                continue;
            }
            let random = chunk.parts.start + random_below(chunk.parts.len());
            self.timed(|auditor| {
                let mut other = Vec::new();
                let sum = if member == auditor.member {
                    &mut auditor.sum
                } else {
                    &mut other
                };
                if sum.is_empty() {
                    *sum = device.running_sum(member)?;
                    sum.insert(0, 0);
                }
                let mut parts = strongest.map(|(part, _)| part).into_iter().chain([random]);
                parts.try_for_each(|part| {
                    (auditor.pause)();
                    compare(device, member, sum, part)
                })
            })?;
        }
        if is_unproven {
            lock(self.pacing).prove(chunk.range);
        }
        Ok(())
    }

    /// Ends this engine thread's audit if it has one, and starts another if one is due.
    fn claim(&mut self) -> bool {
        self.claimed = lock(self.pacing).claim_again(self.claimed);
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
