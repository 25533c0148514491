//! What a search will cost.

use indicatif::HumanBytes;
use pulsefold_core::job::{Input, Job, PulseInput, PulseSearch};
use pulsefold_core::plan::pulses::PulseSignificance;
use pulsefold_core::{Science, plan};
use pulsefold_engine::memory::{Usage, host_memory};
use pulsefold_support::text::counted;

/// The plan, for `--dry-run`.
pub fn describe(job: &Job, usage: Usage) -> String {
    let threads = usage.threads;
    let mut text = String::new();
    let mut row = |name: &str, value: String| text += &format!("{name:<16}{value}\n");
    row("science", job.science.to_string());
    let mut operations = 0.0;
    if job.is_periodic() {
        operations += describe_periods(job, &mut row);
    }
    if let Some(search) = &job.pulses {
        operations += describe_pulses(job, search, &mut row);
    }
    let on_threads = format!("on {}", counted(threads, "thread", "threads"));
    let usage = Usage {
        flood: true,
        ..usage
    };
    let [alone, with_gpu] =
        [0, 1].map(|gpus| rounded_up(host_memory(job, Usage { gpus, ..usage })));
    row(
        "memory",
        format!("{alone} {on_threads}, up to {with_gpu} with a GPU"),
    );
    let cpu = duration(operations / (plan::CORE_SPEED * threads as f64));
    let gpu = duration(operations / plan::H100_SPEED);
    row(
        "estimated time",
        format!("{cpu} {on_threads}, {gpu} on an NVIDIA H100"),
    );
    text
}

/// Gives `row` the lines on the search for single pulses, and returns its operations.
fn describe_pulses(job: &Job, search: &PulseSearch, row: &mut impl FnMut(&str, String)) -> f64 {
    let (shape, widest) = (search.shape(0), 1e3 * search.max_width);
    let what = match &search.input {
        PulseInput::Series(all) => counted(all.len(), "series", "series"),
        PulseInput::Filterbank(own) => {
            let finest = own.tiers.iter().filter(|tier| *tier.widths.start() == 1);
            let dms = counted(finest.map(|tier| tier.dms.len()).sum(), "DM", "DMs");
            format!(
                "{dms}, {} on disk once prepared",
                HumanBytes(own.stored_bytes())
            )
        }
    };
    row(
        "single pulses",
        format!("{what}, widths {:.3} to {widest:.1} ms", 1e3 * shape.tsamp),
    );
    let significance = PulseSignificance::new(search, job.observation.band);
    let snr = significance
        .listed_from(&job.sifting, !job.is_periodic())
        .max(search.smin);
    let false_alarms = significance.false_alarms(snr);
    row(
        "pulse threshold",
        format!("S/N {snr:.2}, for {false_alarms:.1e} false alarms"),
    );
    let costs = plan::Costs::new(job).pulses;
    let operations = costs.iter().sum();
    row(
        "pulse work",
        format!(
            "{}, {operations:.2e} operations",
            counted(costs.len(), "trial", "trials")
        ),
    );
    operations
}

/// The same for the search for periods.
fn describe_periods(job: &Job, row: &mut impl FnMut(&str, String)) -> f64 {
    let series = job.series_count();
    if let Input::Filterbank(filterbank) = &job.input {
        let bits = filterbank.freqs.len() as u64
            * filterbank.nsamples as u64
            * u64::from(filterbank.nbits);
        let (channels, spool) = (filterbank.freqs.len(), HumanBytes(bits / 8));
        row(
            "filterbank",
            format!("{channels} channels, {spool} on disk once prepared"),
        );
    }
    let longest = (0..series)
        .map(|s| job.shape(s))
        .max_by_key(|shape| shape.nsamples);
    if let Some(shape) = longest {
        let (samples, us, seconds) = (shape.nsamples, shape.tsamp * 1e6, shape.duration());
        row(
            "series",
            format!("{series} of {samples} samples of {us:.1} us ({seconds:.1} s)"),
        );
    }
    if let Input::Filterbank(filterbank) = &job.input
        && let count @ 2.. = filterbank.stretches.len()
    {
        let last = job.shape(series - 1);
        let finest = plan::searched_shape(job, last).tsamp * plan::coarseness(job, last) as f64;
        let (us, seconds) = (finest * 1e6, last.duration());
        row(
            "stretches",
            format!("{count} of DM; the last searches {seconds:.1} s at {us:.1} us"),
        );
    }
    let dms: Vec<f64> = (0..series).filter_map(|s| job.dm(s)).collect();
    match dms[..] {
        [] => {}
        [dm] => row("DM", format!("{dm:.3}")),
        [first, second, ..] => {
            let [before, last] = [dms[dms.len() - 2], dms[dms.len() - 1]];
            let steps = [second - first, last - before].map(|step| format!("{step:.3}"));
            let steps = if steps[0] == steps[1] {
                steps[0].clone()
            } else {
                steps.join(" to ")
            };
            row("DM", format!("{first:.3} to {last:.3} in steps of {steps}"));
        }
    }
    let grid = job.accelerations;
    if grid.count > 1 {
        let (first, last, step) = (grid.first, grid.value(grid.count - 1), grid.step);
        row(
            "acceleration",
            format!("{first:.3} to {last:.3} m/s^2 in steps of {step:.3}"),
        );
    } else if grid.first != 0.0 {
        row("acceleration", format!("{:.3} m/s^2", grid.first));
    }
    if let Some(bank) = &job.orbits {
        row("orbits", counted(bank.count, "template", "templates"));
    }
    if let Some(packing) = &job.packing {
        let (bits, size) = (packing.bits, HumanBytes(plan::packed_bytes(job)));
        row("packed", format!("{bits} bits a sample, {size} on disk"));
    }
    for range in &job.ranges {
        let ffa = &range.ffa;
        let periods = format!("periods {} to {} s", ffa.period_min, ffa.period_max);
        let bins = format!("{} to {} bins", ffa.bins_min, ffa.bins_max);
        // The rungs of the ladder are named after their periods.
        match periods.ends_with(&range.name) && range.name.contains(" to ") {
            true => row("range", format!("{periods}, {bins}")),
            false => row("range", format!("{}: {periods}, {bins}", range.name)),
        }
    }
    row("threshold", threshold(job));
    if !job.zap.is_empty() {
        row("zapped", counted(job.zap.len(), "band", "bands"));
    }

    let costs = plan::trial_costs(job);
    let total = |part: fn(&plan::Cost) -> f64| {
        costs.iter().map(part).sum::<f64>() * job.trials_per_series() as f64
    };
    let (rows, bins, operations) = (
        total(|c| c.rows),
        total(|c| c.bins),
        total(|c| c.operations),
    );
    row("trials", job.periodic_trials().to_string());
    row(
        "work",
        format!("{rows:.2e} periods, {bins:.2e} profile bins, {operations:.2e} operations"),
    );
    operations
}

/// A size that does not print as less than it is, so that a limit can be set to what is printed.
fn rounded_up(bytes: u64) -> HumanBytes {
    let unit = 1_u64 << (bytes.max(1).ilog2() / 10 * 10);
    HumanBytes(bytes + unit / 200)
}

/// The S/N at which the list of candidates ends.
fn threshold(job: &Job) -> String {
    let peaks = job.ranges.iter().map(|range| range.peaks.smin);
    let peaks = peaks.fold(f64::INFINITY, f64::min);
    let chosen = job.sifting.snr_min.map_or(peaks, |snr| snr.max(peaks));
    if job.science == Science::One {
        return format!("S/N {chosen:.2}");
    }
    let significance = plan::Significance::new(job);
    let by_chance = (job.sifting.false_alarms).map(|limit| (significance.threshold(limit), limit));
    let (snr, false_alarms) = match by_chance {
        Some((snr, limit)) if snr >= chosen => (snr, limit.to_string()),
        _ => (chosen, format!("{:.1e}", significance.false_alarms(chosen))),
    };
    format!("S/N {snr:.2}, for {false_alarms} false alarms; peaks are kept from S/N {peaks:.2}")
}

fn duration(seconds: f64) -> String {
    match seconds {
        ..0.1 => "under 0.1 s".to_owned(),
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.0} min", seconds / 60.0),
        ..172_800.0 => format!("{:.1} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}
