//! The YAML configuration of riptide's `rffa`.

use anyhow::{Context, Result, anyhow, bail, ensure};
use pulsefold_support::text;
use serde_json::{Map, Value};

/// The `find_peaks.smin` of a range that gives none.
pub const SMIN: f64 = 6.0;

const DEREDDENING: [&str; 2] = ["rmed_width", "rmed_minpts"];
/// The keys of `find_peaks`. All but the first tune the threshold that follows the periodogram.
const FIND_PEAKS: [&str; 6] = ["smin", "segwidth", "nstd", "minseg", "polydeg", "clrad"];

/// The settings in a configuration, under `rffa`'s names and with its defaults filled in. Their
/// types are checked here, but not their bounds.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// `data.fmin` and `data.fmax`: the edges of the band in MHz, for files that do not give them.
    pub band: Option<(f64, f64)>,
    pub dmselect: DmSelect,
    /// `dereddening.rmed_width`, in seconds.
    pub rmed_width: f64,
    /// `dereddening.rmed_minpts`.
    pub rmed_minpts: usize,
    /// At least one range of periods.
    pub ranges: Vec<PeriodRange>,
    pub selection: Selection,
    /// The keys of `dereddening` and `find_peaks` that the file gives a value, apart from `smin`;
    /// and `wtsp`.
    pub tuned: Vec<&'static str>,
}

/// One entry of `ranges`, with the keys of its `ffa_search`, `find_peaks` and `candidates`.
#[derive(Clone, Debug, PartialEq)]
pub struct PeriodRange {
    pub name: String,
    pub period_min: f64,
    pub period_max: f64,
    pub bins_min: usize,
    pub bins_max: usize,
    pub wtsp: f64,
    pub ducy_max: f64,
    /// `None` if the file leaves it at [`SMIN`].
    pub smin: Option<f64>,
    pub segwidth: f64,
    pub nstd: f64,
    pub minseg: usize,
    pub polydeg: usize,
    pub clrad: f64,
    pub bins: usize,
    /// `None` if the key is there but blank, which asks for one sub-integration for each period.
    pub subints: Option<usize>,
}

/// The keys of `clustering`, `harmonic_flagging` and `candidate_filters`, which together decide
/// which peaks become candidates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Selection {
    pub radius: f64,
    pub denom_max: usize,
    pub phase_distance_max: f64,
    pub dm_distance_max: f64,
    pub snr_distance_max: f64,
    pub dm_min: Option<f64>,
    pub snr_min: Option<f64>,
    pub max_number: Option<usize>,
    pub remove_harmonics: bool,
}

/// Bounds on the DMs that are searched.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DmSelect {
    pub min: Option<f64>,
    pub max: Option<f64>,
    /// The highest value of the DM times the sine of the Galactic latitude.
    pub dmsinb_max: Option<f64>,
}

/// A YAML mapping that has been checked for unknown keys. A blank value counts as an absent key.
struct Section<'a> {
    /// The keys that lead here, for messages, such as `ranges[0].ffa_search.`.
    path: String,
    entries: Option<&'a Map<String, Value>>,
}

impl<'a> Section<'a> {
    /// Refuses a `value` that is not a mapping, or that has a key outside `keys`.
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

    /// The single value of `key` as `read` parses it, or `None` if it is absent.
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

    /// Like [`Section::get`], but the key must have a value.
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

/// Parses YAML's spellings of true and false.
fn truth(word: &str) -> Result<bool> {
    match word.to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => bail!("{} is neither true nor false", text::quoted(word)),
    }
}

/// `name` without the typographic quotes around it, which Windows-1252 stores as stray bytes.
fn unquoted(name: &str) -> &str {
    let inner = name.strip_prefix(text::STRAY);
    inner
        .and_then(|inner| inner.strip_suffix(text::STRAY))
        .unwrap_or(name)
}

/// Refuses a stray byte anywhere on `line` but in its comment or in the name of a range. This is
/// done before parsing, because parsed values no longer know their lines.
fn refuse_stray_bytes(line: &str) -> Result<()> {
    let line = format!(" {line}");
    let settings = line.split(" #").next().unwrap_or_default();
    let (before, name) = settings.split_once("name: ").unwrap_or((settings, ""));
    text::refuse_stray_bytes(before.trim())?;
    // Between braces, a comma ends the name and other keys follow it.
    match name.split_once(',') {
        Some((_, after)) if before.contains('{') => text::refuse_stray_bytes(after.trim()),
        _ => Ok(()),
    }
}

/// The parser's `error` in words for someone who has no say in how the parser is set up.
fn not_yaml(error: &serde_saphyr::Error) -> anyhow::Error {
    use serde_saphyr::Error::{AliasExpansionLimitExceeded, AliasReplayLimitExceeded, Budget};
    match error.original_error() {
        Budget { .. } | AliasReplayLimitExceeded { .. } | AliasExpansionLimitExceeded { .. } => {
            anyhow!(
                "the YAML holds too many values, or nests them too deeply, to be a configuration"
            )
        }
        error => anyhow!(
            "not valid YAML: {}",
            error.render_with_formatter(&serde_saphyr::UserMessageFormatter)
        ),
    }
}

/// Reads the [`text::plain`] text of a configuration. An error names the key or the line at fault.
pub fn parse(yaml: &str) -> Result<Config> {
    // YAML forbids tabs as indentation, but editors insert them. A tab becomes two spaces, which
    // line a key up with the one after a list's `- `.
    let yaml = yaml.replace('\t', "  ");
    for (number, line) in (1..).zip(yaml.lines()) {
        refuse_stray_bytes(line).with_context(|| format!("line {number}"))?;
    }
    let root: Value = serde_saphyr::from_str(&yaml).map_err(|error| not_yaml(&error))?;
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
    // Keys that mean nothing to pulsefold are still checked, as `rffa` would check them.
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
    let dereddening = top.section("dereddening", &DEREDDENING)?;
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
        rmed_width: dereddening.number("rmed_width", 5.0)?,
        rmed_minpts: dereddening.count("rmed_minpts", 101)?,
        ranges: ranges
            .iter()
            .enumerate()
            .map(range)
            .collect::<Result<_>>()?,
        selection: selection(&top)?,
        tuned: tuned(&root["dereddening"], ranges),
    })
}

/// See [`Config::tuned`]. Indexing gives null for a key that is absent.
fn tuned(dereddening: &Value, ranges: &[Value]) -> Vec<&'static str> {
    let in_a_range = |key: &&str| ranges.iter().any(|r| !r["find_peaks"][*key].is_null());
    let median = (DEREDDENING.into_iter()).filter(|key| !dereddening[*key].is_null());
    let threshold = FIND_PEAKS.into_iter().skip(1).filter(in_a_range);
    let widths = ranges.iter().any(|r| !r["ffa_search"]["wtsp"].is_null());
    median
        .chain(widths.then_some("wtsp"))
        .chain(threshold)
        .collect()
}

fn range((index, value): (usize, &Value)) -> Result<PeriodRange> {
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
    let peaks = range.section("find_peaks", &FIND_PEAKS)?;
    let fold = range.section("candidates", &["bins", "subints"])?;
    ffa.get("fpmin", text::count)?;
    let bins_min = ffa.need("bins_min", text::count)?;
    let name = range
        .get("name", |name| Ok(text::label(unquoted(name))))?
        .flatten();
    Ok(PeriodRange {
        name: name.unwrap_or_else(|| format!("range {}", index + 1)),
        period_min: ffa.need("period_min", text::number)?,
        period_max: ffa.need("period_max", text::number)?,
        bins_min,
        bins_max: ffa.need("bins_max", text::count)?,
        wtsp: ffa.number("wtsp", 1.5)?,
        ducy_max: ffa.number("ducy_max", 0.2)?,
        smin: peaks.get("smin", text::number)?,
        segwidth: peaks.number("segwidth", 5.0)?,
        nstd: peaks.number("nstd", 6.0)?,
        minseg: peaks.count("minseg", 10)?,
        polydeg: peaks.count("polydeg", 2)?,
        clrad: peaks.number("clrad", 0.1)?,
        bins: fold.count("bins", bins_min)?,
        subints: match fold.raw("subints") {
            None => Some(32),
            Some(_) => fold.get("subints", text::count)?,
        },
    })
}

fn selection(top: &Section) -> Result<Selection> {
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
    Ok(Selection {
        radius: clustering.number("radius", 0.2)?,
        denom_max: harmonics.count("denom_max", 100)?,
        phase_distance_max: harmonics.number("phase_distance_max", 1.0)?,
        dm_distance_max: harmonics.number("dm_distance_max", 3.0)?,
        snr_distance_max: harmonics.number("snr_distance_max", 3.0)?,
        dm_min: filters.get("dm_min", text::number)?,
        snr_min: filters.get("snr_min", text::number)?,
        max_number: filters.get("max_number", text::count)?,
        remove_harmonics: filters.get("remove_harmonics", truth)?.unwrap_or(false),
    })
}
