//! The commands with which other programs fold a candidate.

use pulsefold_core::job::SPEED_OF_LIGHT;

use crate::folding::Folded;
use crate::follow_up::Frame;
use crate::sifting::Candidate;

/// prepfold counts a pulsar as slow from this period on, in seconds.
const SLOW: f64 = 0.1;

/// A line for prepfold and one for dspsr. They say `FILE`, since equal searches give equal files
/// whatever their input is called. `stem` is the name of the candidate's own files.
pub fn commands(frame: &Frame, stem: &str, candidate: &Candidate, folded: &Folded) -> Vec<String> {
    let best = candidate.best();
    let dm = |flag: &str| (best.dm).map_or(String::new(), |dm| format!(" {flag} {dm:.3}"));
    // Both programs take the period at the start of the data.
    let derivative = best.period * best.acceleration / SPEED_OF_LIGHT;
    let period = best.period - derivative * folded.spin.span / 2.0;
    let topo = if frame.is_barycentric == Some(true) {
        ""
    } else {
        " -topo"
    };
    let slow = if period > SLOW { " -slow" } else { "" };
    let at_period = format!("prepfold{topo}{slow} -p {period:.12}");
    let par = format!("-E {stem}.par");
    let (prepfold, spin) = match candidate.orbit {
        Some(_) => (format!("prepfold -par {stem}.par"), par),
        None if derivative == 0.0 => (at_period, format!("-c {period:.12}{}", dm("-D"))),
        None => (format!("{at_period} -pd {derivative:.6e}"), par),
    };
    let seconds = (folded.spin.tobs / 32.0).max(best.period).ceil();
    vec![
        format!("{prepfold}{} FILE", dm("-dm")),
        format!("dspsr {spin} -L {seconds} -A -O {stem}_dspsr FILE"),
    ]
}
