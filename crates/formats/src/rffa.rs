//! The YAML configuration of riptide's `rffa`.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};

use pulsefold_core::job::{Dereddening, FfaSearch, FindPeaks, Folding, SearchRange, Sifting};
use pulsefold_support::text;

/// The settings of a search, from a configuration or from flags.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// Lowest and highest frequency in MHz, for files that do not say.
    pub band: Option<(f64, f64)>,
    pub dmselect: DmSelect,
    pub dereddening: Dereddening,
    pub ranges: Vec<SearchRange>,
    pub sifting: Sifting,
}

/// Bounds on the DMs that are searched.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DmSelect {
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// Caps the DM times the sine of the Galactic latitude.
    pub dmsinb_max: Option<f64>,
}

/// A mapping whose keys are all known. A blank value counts as an absent key.
struct Section<'a> {
    path: String,
    entries: Option<&'a Map<String, Value>>,
}

impl<'a> Section<'a> {
    fn new(path: String, value: Option<&'a Value>, keys: &[&str]) -> Result<Section<'a>> {
        let entries = match value {
            None | Some(Value::Null) => None,
            Some(Value::Object(entries)) => Some(entries),
            Some(_) if path.is_empty() => {
                bail!("this is not a configuration: expected `key: value` lines")
            }
            Some(_) => bail!(
                "`{}` must hold `key: value` lines",
                path.trim_end_matches('.')
            ),
        };
        let mut given = entries.into_iter().flat_map(Map::keys);
        if let Some(key) = given.find(|key| !keys.contains(&key.as_str())) {
            let name = text::quoted(&format!("{path}{key}"));
            bail!("unknown key {name}; {}", text::suggestion(key, keys));
        }
        Ok(Section { path, entries })
    }

    fn raw(&self, key: &str) -> Option<&'a Value> {
        self.entries?.get(key)
    }

    fn section(&self, key: &str, keys: &[&str]) -> Result<Section<'a>> {
        Section::new(format!("{}{key}.", self.path), self.raw(key), keys)
    }

    fn get<T>(&self, key: &str, read: impl Fn(&str) -> Result<T>) -> Result<Option<T>> {
        let value = match self.raw(key) {
            None | Some(Value::Null) => return Ok(None),
            Some(Value::String(word)) => read(word),
            Some(Value::Array(_) | Value::Object(_)) => Err(anyhow!("expected a single value")),
            Some(other) => read(&other.to_string()),
        };
        value
            .map(Some)
            .with_context(|| format!("`{}{key}`", self.path))
    }

    fn need<T>(&self, key: &str, read: impl Fn(&str) -> Result<T>) -> Result<T> {
        self.get(key, read)?
            .with_context(|| format!("`{}{key}` is missing", self.path))
    }

    fn number(&self, key: &str, default: f64) -> Result<f64> {
        Ok(self.get(key, text::number)?.unwrap_or(default))
    }

    fn count(&self, key: &str, default: usize) -> Result<usize> {
        Ok(self.get(key, text::count)?.unwrap_or(default))
    }
}

fn truth(word: &str) -> Result<bool> {
    match word.to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => bail!("{} is neither true nor false", text::quoted(word)),
    }
}

/// Reads the [`text::plain`] text of a configuration. Defaults are `rffa`'s.
pub fn parse(yaml: &str) -> Result<Config> {
    // YAML forbids tabs as indentation, but editors insert them. Two columns line up under `- `.
    let root: Value = serde_saphyr::from_str(&yaml.replace('\t', "  "))
        .map_err(|error| anyhow!("not valid YAML: {error}"))?;
    let top = Section::new(
        String::new(),
        Some(&root),
        &[
            "processes",
            "plot_candidates",
            "data",
            "dmselect",
            "dereddening",
            "ranges",
            "clustering",
            "harmonic_flagging",
            "candidate_filters",
        ],
    )?;
    top.get("processes", text::count)?;
    top.get("plot_candidates", truth)?;
    let data = top.section("data", &["format", "fmin", "fmax", "nchans"])?;
    data.get("format", |format| {
        let known = ["presto", "sigproc"];
        ensure!(
            known.contains(&format.to_lowercase().as_str()),
            "unknown format; {}",
            text::suggestion(format, &known)
        );
        Ok(())
    })?;
    data.get("nchans", text::count)?;
    let dmselect = top.section("dmselect", &["min", "max", "dmsinb_max"])?;
    let dereddening = top.section("dereddening", &["rmed_width", "rmed_minpts"])?;
    let ranges = match top.raw("ranges") {
        Some(Value::Array(ranges)) if !ranges.is_empty() => ranges,
        _ => bail!("`ranges` must list at least one range of periods, each starting `- name:`"),
    };
    Ok(Config {
        band: data
            .get("fmin", text::number)?
            .zip(data.get("fmax", text::number)?),
        dmselect: DmSelect {
            min: dmselect.get("min", text::number)?,
            max: dmselect.get("max", text::number)?,
            dmsinb_max: dmselect.get("dmsinb_max", text::number)?,
        },
        dereddening: Dereddening {
            rmed_width: dereddening.number("rmed_width", 5.0)?,
            rmed_minpts: dereddening.count("rmed_minpts", 101)?,
        },
        ranges: ranges
            .iter()
            .enumerate()
            .map(range)
            .collect::<Result<_>>()?,
        sifting: sifting(&top)?,
    })
}

fn range((index, value): (usize, &Value)) -> Result<SearchRange> {
    let keys = ["name", "ffa_search", "find_peaks", "candidates"];
    let range = Section::new(format!("ranges[{index}]."), Some(value), &keys)?;
    let ffa = range.section(
        "ffa_search",
        &[
            "period_min",
            "period_max",
            "bins_min",
            "bins_max",
            "fpmin",
            "wtsp",
            "ducy_max",
        ],
    )?;
    let peaks = range.section(
        "find_peaks",
        &["smin", "segwidth", "nstd", "minseg", "polydeg", "clrad"],
    )?;
    let fold = range.section("candidates", &["bins", "subints"])?;
    ffa.get("fpmin", text::count)?;
    let bins_min = ffa.need("bins_min", text::count)?;
    let name = range.get("name", |name| Ok(text::label(name)))?.flatten();
    Ok(SearchRange {
        name: name.unwrap_or_else(|| format!("range {}", index + 1)),
        ffa: FfaSearch {
            period_min: ffa.need("period_min", text::number)?,
            period_max: ffa.need("period_max", text::number)?,
            bins_min,
            bins_max: ffa.need("bins_max", text::count)?,
            wtsp: ffa.number("wtsp", 1.5)?,
            ducy_max: ffa.number("ducy_max", 0.2)?,
        },
        peaks: FindPeaks {
            smin: peaks.number("smin", 6.0)?,
            segwidth: peaks.number("segwidth", 5.0)?,
            nstd: peaks.number("nstd", 6.0)?,
            minseg: peaks.count("minseg", 10)?,
            polydeg: peaks.count("polydeg", 2)?,
            clrad: peaks.number("clrad", 0.1)?,
        },
        fold: Folding {
            bins: fold.count("bins", bins_min)?,
            subints: match fold.raw("subints") {
                None => Some(32),
                Some(_) => fold.get("subints", text::count)?,
            },
        },
    })
}

fn sifting(top: &Section) -> Result<Sifting> {
    let clustering = top.section("clustering", &["radius"])?;
    let harmonics = top.section(
        "harmonic_flagging",
        &[
            "denom_max",
            "phase_distance_max",
            "dm_distance_max",
            "snr_distance_max",
        ],
    )?;
    let filters = top.section(
        "candidate_filters",
        &["dm_min", "snr_min", "max_number", "remove_harmonics"],
    )?;
    let default = Sifting::default();
    let denom_max = harmonics.count("denom_max", default.denom_max as usize)?;
    Ok(Sifting {
        radius: clustering.number("radius", default.radius)?,
        denom_max: u32::try_from(denom_max).unwrap_or(u32::MAX),
        phase_distance_max: harmonics.number("phase_distance_max", default.phase_distance_max)?,
        dm_distance_max: harmonics.number("dm_distance_max", default.dm_distance_max)?,
        snr_distance_max: harmonics.number("snr_distance_max", default.snr_distance_max)?,
        dm_min: filters.get("dm_min", text::number)?,
        snr_min: filters.get("snr_min", text::number)?,
        max_number: filters.get("max_number", text::count)?,
        remove_harmonics: filters.get("remove_harmonics", truth)?.unwrap_or(false),
    })
}
