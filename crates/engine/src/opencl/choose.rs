//! Choosing kernels that work on a device.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use pulsefold_core::job::Job;
use pulsefold_core::plan::SeriesPlan;
use pulsefold_opencl::Fault;

use super::demands::Demands;
use super::program::Programs;
use super::session::Session;
use super::tune;
use super::variant::Variant;
use crate::lock::lock;
use crate::planning::plan_on;

/// How a run on a device differs from the usual one.
#[derive(Clone, Default)]
pub struct Overrides {
    /// The only kernels to use.
    pub variant: Option<Variant>,
    /// How many engine threads share the device.
    pub engine_threads: Option<usize>,
    /// Whether to time the variants however small the job is.
    pub tune: bool,
    /// Kernels that the next run may take without testing them.
    pub rehearsal: Rehearsal,
}

/// Kernels that were chosen and tested for a job while its samples were still being read.
#[derive(Clone, Default)]
pub struct Rehearsal {
    periodic: Arc<Mutex<Option<Rehearsed>>>,
    pulses: Arc<Mutex<Option<Chosen>>>,
}

type Chosen = (Arc<Programs>, Vec<Variant>);

struct Rehearsed {
    job: Job,
    programs: Arc<Programs>,
    variants: Vec<Variant>,
}

impl Rehearsal {
    /// Chooses and tests the kernels for every trial of `job`.
    pub fn run(&self, session: &mut Session, overrides: &Overrides, job: &Job) -> Result<()> {
        if job.pulses.is_some() {
            choose_pulse_kernels(session, overrides)?;
            *lock(&self.pulses) = Some((session.programs.clone(), session.variants.clone()));
        }
        if !job.is_periodic() {
            return Ok(());
        }
        let trials = (0..job.periodic_trials()).step_by(job.trials_per_series());
        let plan = plan_on(&session.threads, job, job.shape(0));
        choose_kernels(session, overrides, &Demands::new(job, trials), &plan)?;
        *lock(&self.periodic) = Some(Rehearsed {
            job: job.clone(),
            programs: session.programs.clone(),
            variants: session.variants.clone(),
        });
        Ok(())
    }

    /// Gives `session` the kernels, and says whether it did. That is once, and only if `job` is as
    /// it was in all that decides them.
    fn hand_over(&self, session: &mut Session, job: &Job) -> bool {
        let is_alike = |own: &Rehearsed| {
            let (input, pulses) = (own.job.input.clone(), own.job.pulses.clone());
            own.job
                == Job {
                    input,
                    pulses,
                    packing: own.job.packing.clone(),
                    ..job.clone()
                }
                && own.job.shapes().eq(job.shapes())
        };
        let Some(own) = lock(&self.periodic).take().filter(is_alike) else {
            return false;
        };
        (session.programs, session.variants) = (own.programs, own.variants);
        true
    }
}

/// Gives `session` the best kernels that build, launch and pass the known-answer test, stepping
/// down a tier at a time. `plan` is that of any one of the series.
pub fn choose_kernels(
    session: &mut Session,
    overrides: &Overrides,
    demands: &Demands,
    plan: &Arc<SeriesPlan>,
) -> Result<()> {
    if overrides.rehearsal.hand_over(session, demands.job) {
        return Ok(());
    }
    let gpu = session.programs.gpu.clone();
    for buffers in &demands.buffers {
        gpu.could_hold(buffers)?;
    }
    step_down(session, overrides, |session, tier| {
        session.variants = tune::recalled(&gpu, tier, plan);
        let tunes = tier.len() > 1 && (overrides.tune || tune::is_worthwhile(demands));
        let tuning = |session: &mut Session| match tunes {
            true => tune::measure(session, tier, demands, plan),
            false => Ok(()),
        };
        test_around(session, tuning, demands)
    })?;
    let names: Vec<String> = session.variants.iter().map(Variant::to_string).collect();
    log::debug!("kernels for each range: {}", names.join("; "));
    Ok(())
}

/// The same for single pulses, whose kernels differ only in the size of their groups.
pub fn choose_pulse_kernels(session: &mut Session, overrides: &Overrides) -> Result<()> {
    if let Some((programs, variants)) = lock(&overrides.rehearsal.pulses).take() {
        (session.programs, session.variants) = (programs, variants);
        return Ok(());
    }
    step_down(session, overrides, |session, tier| {
        session.variants = vec![tier[0].clone()];
        session.test_pulses()
    })
}

/// Has `attempt` choose and test the kernels of one tier after another, until they pass.
fn step_down(
    session: &mut Session,
    overrides: &Overrides,
    attempt: impl Fn(&mut Session, &[Variant]) -> Result<()>,
) -> Result<()> {
    let gpu = session.programs.gpu.clone();
    let tiers = match &overrides.variant {
        Some(only) => vec![vec![only.clone()]],
        None => Variant::tiers(gpu.info()),
    };
    // One earlier fault may have been chance, so only every second level of caution costs a tier.
    let mut tier = (gpu.settings().caution as usize / 2).min(tiers.len() - 1);
    loop {
        // A driver that has come down to the last tier may get everything wrong, and Mesa 22.3 would
        // take many minutes to compile the kernels that show it.
        let simplest = match tier > 0 && tier + 1 == tiers.len() {
            true => session.test_simplest(&tiers[tier][0]),
            false => Ok(()),
        };
        let Err(error) = simplest.and_then(|()| attempt(session, &tiers[tier])) else {
            gpu.note_passed(tier);
            return Ok(());
        };
        let fault = error
            .downcast_ref::<Fault>()
            .filter(|fault| blames_kernels(fault, gpu.has_passed(tier)));
        let Some(fault) = fault else {
            return Err(error);
        };
        let Some(next) = tiers.get(tier + 1) else {
            return Err(match fault {
                Fault::WrongAnswer(_) | Fault::Uncompilable(_) => {
                    Fault::NoKernels(fault.to_string()).into()
                }
                _ => error,
            });
        };
        log::info!(
            "stepping down from the kernels \"{}\" to \"{}\": {fault}",
            tiers[tier][0],
            next[0]
        );
        tier += 1;
    }
}

/// Tests the session's kernels, and tests again if `tuning` chooses others. The variants together
/// decide the size of the groups that condition and find peaks, so those kernels may be new too.
pub fn test_around(
    session: &mut Session,
    tuning: impl FnOnce(&mut Session) -> Result<()>,
    demands: &Demands,
) -> Result<()> {
    session.test(demands)?;
    let tested = session.variants.clone();
    tuning(session)?;
    if session.variants != tested {
        session.test(demands)?;
    }
    Ok(())
}

/// Whether simpler kernels may cure a fault in the known-answer test. If kernels that passed before
/// are wrong now, the card is failing, and the error must reach whoever can withdraw its work.
fn blames_kernels(fault: &Fault, passed_before: bool) -> bool {
    let relapse = passed_before && matches!(fault, Fault::WrongAnswer(_));
    !(relapse || fault.is_fatal() || fault.is_out_of_memory())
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
