//! The audits of one engine thread in a search for single pulses.

use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;
use pulsefold_core::plan::pulses::{Key, Scan};
use pulsefold_core::result::SCORE_ONE;
use pulsefold_opencl::Fault;
use rayon::ThreadPool;

use super::pacing::Pacing;
use super::recompute::random_below;
use crate::cpu::{Context, CpuPulses, Isa};
use crate::lock::lock;
use crate::pulses::{Block, PulseEngine};
use crate::stages::{Audited, Summary};

pub struct PulseAuditor<'a> {
    /// The CPU engine has none, and is not audited.
    pacing: Option<&'a Mutex<Pacing>>,
    threads: &'a ThreadPool,
    pause: &'a (dyn Fn() + Sync),
    /// Whether the trial that is under audit is this engine thread's.
    claimed: bool,
}

impl<'a> PulseAuditor<'a> {
    pub fn new(
        pacing: Option<&'a Mutex<Pacing>>,
        threads: &'a ThreadPool,
        pause: &'a (dyn Fn() + Sync),
    ) -> PulseAuditor<'a> {
        PulseAuditor {
            pacing,
            threads,
            pause,
            claimed: false,
        }
    }

    /// A trial begins. Says whether it is audited.
    pub fn begin(&mut self) -> Audited {
        let Some(pacing) = self.pacing else {
            return Audited::Needless;
        };
        self.claimed = lock(pacing).claim_again(self.claimed);
        match self.claimed {
            true => Audited::Member(0),
            false => Audited::Nobody,
        }
    }

    /// Checks what was `found` in `block`, from the tier's DM number `first` on. The CPU reads the
    /// block anew.
    pub fn check_block(
        &self,
        block: &Block,
        first: usize,
        found: &[Summary],
        floor: i32,
    ) -> Result<()> {
        self.check(found, |cpu, turn, index| {
            if turn == 0 {
                cpu.load(block)?;
            }
            cpu.search(block, first + index..first + index + 1, floor)
        })
    }

    /// Checks what was `found` in the `spans` of a series.
    pub fn check_spans(
        &self,
        scan: &Scan,
        spans: &[i32],
        found: &[Summary],
        floor: i32,
    ) -> Result<()> {
        self.check(found, |cpu, _, index| {
            cpu.scan(scan, &spans[index * scan.span()..][..scan.span()], floor)
        })
    }

    /// If an audit is due, has the CPU `recompute` the strongest of `found` and a random one. That is
    /// given the turn and the index.
    fn check(
        &self,
        found: &[Summary],
        recompute: impl Fn(&mut CpuPulses, usize, usize) -> Result<Vec<Summary>>,
    ) -> Result<()> {
        let Some(pacing) = self.pacing else {
            return Ok(());
        };
        let best = |index: usize| {
            Some((
                found[index].points[0].iter().map(|point| point.1).max()?,
                index,
            ))
        };
        let strongest = (0..found.len()).filter_map(best).max();
        let score = strongest.map_or(0, |(key, _)| (key >> Key::SHIFT) * (SCORE_ONE / Key::ONE));
        if !lock(pacing).wants(score, self.claimed) {
            return Ok(());
        }
        let (began, isa, pause) = (Instant::now(), Isa::best(), self.pause);
        let mut cpu = CpuPulses::new(Context { isa, pause }, self.threads);
        let chosen = strongest.map(|(_, index)| index).into_iter();
        for (turn, index) in chosen.chain([random_below(found.len())]).enumerate() {
            if recompute(&mut cpu, turn, index)? != found[index..=index] {
                return Err(
                    Fault::wrong_answer("the boxcars of a series differ from the CPU's").into(),
                );
            }
        }
        lock(pacing).spend(began.elapsed().as_secs_f64());
        Ok(())
    }
}

/// An engine thread that ends leaves the audits to the others.
impl Drop for PulseAuditor<'_> {
    fn drop(&mut self) {
        if let Some(pacing) = self.pacing.filter(|_| self.claimed) {
            lock(pacing).release();
        }
    }
}
