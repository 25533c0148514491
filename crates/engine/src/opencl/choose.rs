//! Choosing kernels that work on a device.

use std::sync::Arc;

use anyhow::Result;
use pulsefold_core::plan::SeriesPlan;
use pulsefold_opencl::Fault;

use super::demands::Demands;
use super::session::Session;
use super::tune;
use super::variant::Variant;

/// How a run on a device differs from the usual one, for measurements.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// The only kernels to use.
    pub variant: Option<Variant>,
    /// How many engine threads share the device.
    pub engine_threads: Option<usize>,
    /// Whether to time the variants however small the job is.
    pub tune: bool,
}

/// Gives `session` the best kernels that build, launch and pass the known-answer test, stepping
/// down a tier at a time. `plan` is that of any one of the series.
pub fn choose_kernels(
    session: &mut Session,
    overrides: &Overrides,
    demands: &Demands,
    plan: &Arc<SeriesPlan>,
) -> Result<()> {
    let gpu = session.programs.gpu.clone();
    for buffers in &demands.buffers {
        gpu.could_hold(buffers)?;
    }
    let tiers = match &overrides.variant {
        Some(only) => vec![vec![only.clone()]],
        None => Variant::tiers(gpu.info()),
    };
    // One earlier fault may have been chance, so only every second level of caution costs a tier.
    let mut tier = (gpu.settings().caution as usize / 2).min(tiers.len() - 1);
    loop {
        session.variants = tune::recalled(&gpu, &tiers[tier], plan);
        let tunes = tiers[tier].len() > 1 && (overrides.tune || tune::is_worthwhile(demands));
        let tuning = |session: &mut Session| match tunes {
            true => tune::measure(session, &tiers[tier], demands, plan),
            false => Ok(()),
        };
        let Err(error) = test_around(session, tuning, demands) else {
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
    Ok(())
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
