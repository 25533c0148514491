//! Finds a pulsar in samples that this program holds in memory.

use pulsefold::{Options, Runner, Source};

/// 65 s of noise with a sample each millisecond, and a pulse of 20 ms every 1.2345 s.
pub fn simulate() -> Vec<f32> {
    let mut noise = fastrand::Rng::with_seed(1);
    let pulse = |ms: u32| 0.2 * f32::from(f64::from(ms) % 1234.5 < 20.0);
    (0..65_536).map(|ms| noise.f32() + pulse(ms)).collect()
}

fn main() -> pulsefold::Result<()> {
    let plan = Source::series(simulate(), 1e-3).plan(&Options::default())?;
    let findings = plan.search(&Runner::cpu())?;
    for peak in findings.peaks() {
        println!("peak {:.9} {} {:.9}", peak.period, peak.width, peak.snr);
    }
    if let Some(best) = findings.candidates()?.first() {
        println!("pulsar at {:.3} s with S/N {:.0}", best.period, best.snr);
    }
    Ok(())
}
