//! A candidate in the form that riptide's `load_json` opens.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Candidate;
use super::cluster::Cluster;
use super::refine::Folded;
use super::samples::Samples;

/// The riptide release whose form this is.
const RIPTIDE_VERSION: &str = "0.3.1";
/// Of the keys that riptide does not have.
const FORMAT_VERSION: u32 = 1;
/// Sub-integrations are merged to stay within this many bins in all.
const MAX_CELLS: usize = 1 << 22;

pub fn candidate(
    samples: &Samples,
    candidate: &Candidate,
    cluster: &Cluster,
    folded: &Folded,
) -> Result<Vec<u8>> {
    let (job, peak, refined) = (samples.job, &candidate.peak, &folded.refined);
    let (dm, shape, seen) = (
        job.dm(refined.series),
        job.shape(refined.series),
        &job.observation,
    );

    let wanted = job.ranges[peak.range].fold;
    let bins = wanted.bins.clamp(1, MAX_CELLS);
    let rows = wanted.subints.unwrap_or(usize::MAX).min(MAX_CELLS / bins);
    let series = samples.series(refined.series)?;
    let subints = series.fold(folded.spin, rows, bins);
    // As in riptide, the bins of the summed profile have unit variance in white noise.
    let seconds = folded.spin.period * folded.spin.turns() as f64 / bins as f64;
    let scale = 1.0 / (series.variance_rate * seconds).sqrt();
    let cells = subints
        .cells
        .iter()
        .flat_map(|cell| ((cell * scale) as f32).to_le_bytes());

    let peaks = cluster.members.iter().flat_map(|peak| {
        let dm = job.dm(peak.series).unwrap_or(f64::NAN);
        [
            peak.period,
            peak.freq(),
            dm,
            f64::from(peak.width),
            peak.ducy(),
            peak.snr,
        ]
    });
    let position = |(ra, dec)| json!({"__type__": "astropy.SkyCoord", "rajd": ra, "decjd": dec, "frame": "icrs"});
    let on_sky = |&(ra, dec): &(f64, f64)| ra.is_finite() && dec.abs() <= 90.0;
    let all = json!({
        "__type__": "Candidate",
        "__version__": RIPTIDE_VERSION,
        "pulsefold_format": FORMAT_VERSION,
        "params": {
            "period": peak.period,
            "freq": peak.freq(),
            "dm": dm,
            "width": peak.width,
            "ducy": peak.ducy(),
            "snr": peak.snr,
            "acc": peak.acc,
            "snr_off": refined.snr,
            "period_fit": refined.period.value,
            "period_err": refined.period.error,
            "dm_fit": refined.dm.map(|dm| dm.value),
            "dm_err": refined.dm.map(|dm| dm.error),
            "acc_fit": refined.acc.map(|acc| acc.value),
            "acc_err": refined.acc.map(|acc| acc.error),
        },
        "tsmeta": {
            // riptide's plot formats the name as a string, and fails on null.
            "source_name": seen.source_name.as_deref().unwrap_or(""),
            "skycoord": seen.position.filter(on_sky).map(position),
            "dm": dm,
            "mjd": seen.mjd,
            "tobs": shape.duration(),
            "fname": null,
            "tsamp": shape.tsamp,
            "nsamp": shape.nsamples,
            "telescope": seen.telescope,
        },
        "peaks": {
            "__type__": "pandas.DataFrame",
            "values": array(peaks.flat_map(f64::to_le_bytes), "float64", [cluster.members.len(), 6]),
            "columns": ["period", "freq", "dm", "width", "ducy", "snr"],
        },
        "subints": array(cells, "float32", [subints.len(), bins]),
    });
    Ok(ascii(&serde_json::to_string_pretty(&all)?))
}

fn array(bytes: impl Iterator<Item = u8>, dtype: &str, shape: [usize; 2]) -> Value {
    let data = BASE64_STANDARD.encode(bytes.collect::<Vec<u8>>());
    json!({"__type__": "numpy.ndarray", "data": data, "dtype": dtype, "shape": shape})
}

/// `json` with escapes for all but ASCII, because riptide reads it in the locale's encoding.
fn ascii(json: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(json.len() + 1);
    for unit in json.encode_utf16() {
        match unit {
            ..0x80 => bytes.push(unit as u8),
            _ => bytes.extend(format!("\\u{unit:04x}").bytes()),
        }
    }
    bytes.push(b'\n');
    bytes
}
