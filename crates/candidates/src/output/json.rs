//! A candidate's JSON file, in the format that riptide's `load_json` opens.

use std::path::Path;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use pulsefold_support::files::update_with;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Detection};
use crate::folding::Folded;
use crate::folding::samples::Samples;
use crate::follow_up::Frame;
use crate::sifting::Candidate;

/// The riptide release whose format is written.
const RIPTIDE_VERSION: &str = "0.3.1";
/// The version of the keys that pulsefold adds to riptide's.
const FORMAT_VERSION: u32 = 1;

/// Writes the file. Its fold has the numbers of bins and sub-integrations that the job
/// asks for in the candidate's period range.
pub fn write(
    path: &Path,
    samples: &Samples,
    (frame, candidate): (&Frame, &Candidate),
    cluster: &Cluster,
    folded: &Folded,
) -> Result<()> {
    let job = samples.job;
    let (dm, shape, observed) = (candidate.dm, job.shape(folded.series), &job.observation);

    let wanted = job.ranges[candidate.range].fold;
    let subints = match &folded.for_file {
        Some(rows) => rows.clone(),
        None => (samples.series(folded.series)?).fold_for_file(folded.spin, wanted),
    };
    let cells = (subints.cells.iter()).flat_map(|&cell| (cell as f32).to_le_bytes());

    let row = |peak: &Detection| {
        let dm = job.dm(peak.series).unwrap_or(f64::NAN);
        [
            peak.period,
            peak.freq(),
            dm,
            f64::from(peak.width),
            peak.ducy(),
            peak.snr,
        ]
    };
    let position = |(ra, dec)| {
        json!({
            "__type__": "astropy.SkyCoord",
            "rajd": ra,
            "decjd": dec,
            "frame": "icrs",
        })
    };
    let on_sky = |&(ra, dec): &(f64, f64)| ra.is_finite() && dec.abs() <= 90.0;
    let mut all = json!({
        "__type__": "Candidate",
        "__version__": RIPTIDE_VERSION,
        "pulsefold_format": FORMAT_VERSION,
        "params": {
            "period": candidate.period,
            "freq": candidate.frequency(),
            "dm": dm,
            "width": candidate.width,
            "ducy": candidate.ducy,
            "snr": candidate.snr,
            "acc": candidate.acceleration,
            "snr_off": folded.snr,
            "period_fit": folded.period.value,
            "period_err": folded.period.error,
            "dm_fit": folded.dm.map(|dm| dm.value),
            "dm_err": folded.dm.map(|dm| dm.error),
            "acc_fit": folded.acceleration.map(|acc| acc.value),
            "acc_err": folded.acceleration.map(|acc| acc.error),
        },
        "tsmeta": {
            // riptide's plot formats the name as a string, and fails on null.
            "source_name": observed.source_name.as_deref().unwrap_or(""),
            "skycoord": observed.position.filter(on_sky).map(position),
            "dm": dm,
            "mjd": observed.mjd,
            "tobs": shape.duration(),
            "fname": null,
            "tsamp": shape.tsamp,
            "nsamp": shape.nsamples,
            "telescope": observed.telescope,
        },
        "peaks": {
            "__type__": "pandas.DataFrame",
            "values": array(std::iter::empty(), "float64", [cluster.members.len(), 6]),
            "columns": ["period", "freq", "dm", "width", "ducy", "snr"],
        },
        "subints": array(cells, "float32", [subints.len(), subints.bins]),
    });
    if let Some(false_alarms) = candidate.false_alarms {
        let params = &mut all["params"];
        params["false_alarms"] = json!(false_alarms);
        params["flag"] = json!(candidate.flag.map(|flag| flag.to_string()));
        params["persistence"] = json!(candidate.persistence);
        params["snr_search"] = json!(candidate.snr_search);
    }
    let (params, timing) = (&mut all["params"], candidate.barycentric);
    params["frame"] = json!(frame.name());
    params["epoch"] = json!(candidate.epoch);
    params["period_bary"] = json!(timing.map(|timing| timing.period));
    params["epoch_bary"] = json!(timing.and_then(|timing| timing.epoch));
    params["site"] = json!(frame.assumed_site().map(|site| &site.name));
    params["known"] = json!(candidate.known.as_ref().map(ToString::to_string));
    if let Some(orbit) = candidate.orbit {
        params["orbit_period"] = json!(orbit.period);
        params["orbit_radius"] = json!(orbit.radius);
        params["orbit_phase"] = json!(orbit.phase);
    }
    // A cluster can have millions of peaks, so they go straight to the file, into the array that was
    // left empty. A row's 48 bytes are a whole number of base64's groups.
    const DATA: &str = "\"data\": \"";
    let text = serde_json::to_string_pretty(&all)? + "\n";
    let at = text.find(&format!("{DATA}\"")).context("no empty array")?;
    let (before, after) = text.split_at(at + DATA.len());
    update_with(path, |out| {
        out.write_all(&ascii(before))?;
        for peak in &cluster.members {
            let bytes = row(peak).map(f64::to_le_bytes);
            out.write_all(BASE64_STANDARD.encode(bytes.as_flattened()).as_bytes())?;
        }
        Ok(out.write_all(&ascii(after))?)
    })
}

/// A NumPy array as riptide stores one: its little-endian bytes in base64.
fn array(bytes: impl Iterator<Item = u8>, dtype: &str, shape: [usize; 2]) -> Value {
    let data = BASE64_STANDARD.encode(bytes.collect::<Vec<u8>>());
    json!({"__type__": "numpy.ndarray", "data": data, "dtype": dtype, "shape": shape})
}

/// Escapes every character of `json` that is not ASCII, because riptide reads the file in the
/// locale's encoding.
fn ascii(json: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(json.len());
    for code in json.encode_utf16() {
        match code {
            ..0x80 => bytes.push(code as u8),
            _ => bytes.extend(format!("\\u{code:04x}").bytes()),
        }
    }
    bytes
}
