//! Audits: the CPU recomputes some of what a device has computed, and the two must be equal.
//!
//! Checksums and row sums catch most faults of a device in every chunk. Audits catch those that
//! leave the sums intact. The whole rule is here, and other modules only call this one.
//!
//! **When a trial is audited** (`pacing`). Each batch of templates of a packed series counts as a trial
//! here. The CPU takes longer over one trial period than a fast
//! card over a whole trial, so it cannot check much. A run's first trial is audited, and a later
//! one whenever audits have so far taken under 3% of the time. Only one trial is under audit at a
//! time. Besides those, a chunk is audited if its best score is a quarter above any audited before,
//! or if its range is one that the first audit may miss and no chunk of that range has passed yet.
//!
//! **What is recomputed** (`auditor`, `recompute`). In each audited chunk, the strongest trial
//! period and a random one, or in science 2 their whole transforms. If the trial is the first of
//! its series, or the series is packed, the CPU starts from the samples. Otherwise it starts from the
//! device's running sum. A short stretch of every DM group is
//! recomputed as well. In a trial for single pulses (`pulses`), it is the whole block at its strongest
//! DM and at a random one. A difference is a `Fault::WrongAnswer`, and ends the run.
//!
//! **What is held until an audit passes** (`held`). Each range has kernels of its own, so a state or
//! a result is reported only once an audited trial has reached every range that went into it. That
//! delays reports during a run's first audit only. After a failure nothing more is reported.
//!
//! **What is withdrawn** (`unconfirmed`). An audit vouches only for what was reported before it
//! began, because the device may have gone wrong while the CPU was checking. So a report is
//! confirmed by the second audit that passes after it. Whoever keeps the reports notes them in an
//! [`Unconfirmed`], and after a wrong answer takes back all that are still there.

mod auditor;
mod held;
mod pacing;
mod pulses;
mod recompute;
mod unconfirmed;

pub(crate) use auditor::{Auditor, Chunk, Evidence, ScoreEvidence};
pub(crate) use held::{HeldReports, Stopped};
pub(crate) use pacing::Pacing;
pub(crate) use pulses::PulseAuditor;
pub(crate) use recompute::check_dm_group;
pub use unconfirmed::{Earlier, Unconfirmed};
