//! A pulsar's parameters, as a `.par` file or a catalogue gives them.

use std::f64::consts::TAU;

use anyhow::{Context, Result, bail, ensure};
use pulsefold_support::text;

use crate::sky;

/// A known pulsar. Its spin is that at the Solar System's barycentre.
#[derive(Clone, Debug, PartialEq)]
pub struct Ephemeris {
    /// One word. It is empty if none is given.
    pub name: String,
    /// J2000 right ascension and declination in degrees.
    pub position: Option<(f64, f64)>,
    /// F0 in Hz, and its first two derivatives.
    pub spin: [f64; 3],
    /// The share of F0 that its last digit stands for.
    pub rounding: f64,
    /// PEPOCH, the MJD at which `spin` holds.
    pub epoch: Option<f64>,
    pub dm: Option<f64>,
    /// Whether it is said to have a companion. Its `orbit` may still be unknown.
    pub is_binary: bool,
    pub orbit: Option<Orbit>,
}

/// A Keplerian orbit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Orbit {
    /// In seconds.
    pub period: f64,
    /// The projected semi-major axis, in light seconds.
    pub radius: f64,
    pub eccentricity: f64,
    /// The longitude of periastron in radians, and its advance in a day.
    pub longitude: f64,
    pub advance: f64,
    /// The MJD of periastron.
    pub epoch: Option<f64>,
}

/// One pulsar's values, each after its key in upper case.
#[derive(Default)]
pub(crate) struct Fields<'a>(pub Vec<(String, &'a str)>);

impl<'a> Fields<'a> {
    /// The value of the first of `keys` that has one. A catalogue writes `*` for none.
    fn get<T>(&self, keys: &[&str], read: impl Fn(&'a str) -> Result<T>) -> Result<Option<T>> {
        for key in keys {
            let has_value =
                |(own, value): &&(String, &str)| own == key && !["", "*"].contains(value);
            let mut values = self.0.iter().filter(has_value).map(|field| field.1);
            if let Some(value) = values.next() {
                ensure!(values.all(|other| other == value), "{key} has two values");
                return read(value).map(Some).context((*key).to_owned());
            }
        }
        Ok(None)
    }

    fn number(&self, keys: &[&str]) -> Result<Option<f64>> {
        self.get(keys, number)
    }

    /// The pulsar that these describe, unless they give it no period.
    pub fn ephemeris(&self) -> Result<Option<Ephemeris>> {
        let with_digits = |word| Ok((number(word)?, last_digit(word)));
        let frequency = self.get(&["F0", "F"], with_digits)?;
        let Some((value, digit)) = frequency.or(self.get(&["P0", "P"], with_digits)?) else {
            return Ok(None);
        };
        let f0 = frequency.map_or(1.0 / value, |_| value);
        ensure!(
            (1e-6..=1e6).contains(&f0),
            "F0 or P0 is {value}, which is no pulsar's"
        );
        let from_period = self.number(&["P1"])?.map(|p1| -p1 * f0 * f0);
        let f1 = self.number(&["F1"])?.or(from_period);
        let name = |word| Ok(text::label(word).unwrap_or_default().replace(' ', "_"));
        let orbit = self.orbit()?;
        Ok(Some(Ephemeris {
            name: (self.get(&["NAME", "PSRB", "BNAME", "PSRJ", "JNAME", "PSR"], name)?)
                .unwrap_or_default(),
            position: self.position()?,
            spin: [f0, f1.unwrap_or(0.0), self.number(&["F2"])?.unwrap_or(0.0)],
            rounding: digit / value,
            epoch: self.number(&["PEPOCH"])?,
            dm: self.number(&["DM"])?,
            is_binary: orbit.is_some() || self.get(&["BINARY", "PB"], Ok)?.is_some(),
            orbit,
        }))
    }

    fn position(&self) -> Result<Option<(f64, f64)>> {
        // A position that is known only roughly may lack even its minutes.
        let angle = |word: &str| {
            sky::from_sexagesimal(word)
                .or_else(|| text::number(word).ok())
                .with_context(|| format!("{} is not an angle", text::quoted(word)))
        };
        let hours = self.get(&["RAJ", "RA"], angle)?;
        let hours = hours.or(self.number(&["RAJD"])?.map(|degrees| degrees / 15.0));
        let degrees = self.get(&["DECJ", "DEC", "DECJD"], angle)?;
        if hours.and(degrees).is_some() {
            return (sky::position(hours, degrees).map(Some))
                .context("the position is not on the sky");
        }
        let longitude = self.number(&["ELONG", "LAMBDA"])?;
        Ok((longitude.zip(self.number(&["ELAT", "BETA"])?)).map(sky::from_ecliptic))
    }

    fn orbit(&self) -> Result<Option<Orbit>> {
        let from_frequency = self.number(&["FB0"])?.map(|frequency| 1.0 / frequency);
        let period = self.number(&["PB"])?.map(|days| days * 86400.0);
        let Some((period, radius)) = period.or(from_frequency).zip(self.number(&["A1"])?) else {
            return Ok(None);
        };
        let or_zero = |keys| self.number(keys).map(|value| value.unwrap_or(0.0));
        let (eccentricity, longitude, epoch) = match self.number(&["TASC"])? {
            Some(node) => {
                let (sine, cosine) = (or_zero(&["EPS1"])?, or_zero(&["EPS2"])?);
                let longitude = libm::atan2(sine, cosine);
                let epoch = node + longitude / TAU * period / 86400.0;
                (libm::hypot(sine, cosine), longitude, Some(epoch))
            }
            None => (
                or_zero(&["ECC", "E"])?,
                or_zero(&["OM"])?.to_radians(),
                self.number(&["T0"])?,
            ),
        };
        let is_possible = period > 0.0 && (0.0..1.0).contains(&eccentricity);
        ensure!(
            is_possible && (0.0..0.02 * period).contains(&radius),
            "PB, A1 and ECC give no possible orbit"
        );
        Ok(Some(Orbit {
            period,
            radius,
            eccentricity,
            longitude,
            advance: or_zero(&["OMDOT"])?.to_radians() / 365.25,
            epoch,
        }))
    }
}

/// Reads a number, whose exponent may follow a D as in Fortran.
fn number(word: &str) -> Result<f64> {
    text::number(&word.replace(['D', 'd'], "e")).or_else(|_| text::number(word))
}

/// What the last digit of the number `word` stands for.
fn last_digit(word: &str) -> f64 {
    let (digits, exponent) = word.split_once(['e', 'E', 'd', 'D']).unwrap_or((word, "0"));
    let decimals = digits.split_once('.').map_or(0, |parts| parts.1.len());
    libm::exp10(exponent.parse().unwrap_or(0.0) - decimals as f64)
}

/// The records of `KEY value` lines in `text`, each after the number of its first line. One ends at a
/// line that starts with `@`, or where a second name is given.
pub(crate) fn records(text: &str) -> Vec<(usize, Fields<'_>)> {
    let (mut all, mut is_open) = (Vec::<(usize, Fields)>::new(), false);
    for (index, line) in text.lines().enumerate() {
        is_open &= !line.starts_with('@');
        let mut words = line
            .split('#')
            .next()
            .unwrap_or_default()
            .split_whitespace();
        let (Some(key), Some(value)) = (words.next(), words.next()) else {
            continue;
        };
        let key = key.to_uppercase();
        let is_named = |last: &(usize, Fields)| last.1.0.iter().any(|field| field.0 == key);
        if !is_open || (key.starts_with("PSR") && all.last().is_some_and(is_named)) {
            all.push((index + 1, Fields::default()));
        }
        is_open = true;
        let last = all.len() - 1;
        all[last].1.0.push((key, value));
    }
    all
}

/// Reads the [`text::plain`] text of a `.par` file.
pub fn parse_par(par: &str) -> Result<Ephemeris> {
    let mut pulsars = Vec::new();
    for (_, fields) in records(par) {
        pulsars.extend(fields.ephemeris()?);
    }
    match pulsars.len() {
        0 => bail!("no line gives F0 or P0, so this is not a .par file"),
        1 => Ok(pulsars.remove(0)),
        count => bail!("the file describes {count} pulsars, and a .par file has one"),
    }
}

/// What a `.par` file says of a binary whose spin need not be known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Binary {
    pub orbit: Orbit,
    pub position: Option<(f64, f64)>,
    pub dm: Option<f64>,
}

/// Reads the orbit in the text of a `.par` file.
pub fn parse_binary(par: &str) -> Result<Binary> {
    let [(_, fields)] = &records(par)[..] else {
        bail!("a .par file describes one pulsar");
    };
    Ok(Binary {
        orbit: fields.orbit()?.context("no lines give PB and A1")?,
        position: fields.position()?,
        dm: fields.number(&["DM"])?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tempo_and_tempo2_spell_one_pulsar_in_two_ways() {
        let old = "PSR 0737-3039A\nC F0 7\nra 07:37:51.2 1 0.1\nDEC -30:39:40.7\nP0 0.025\nP1 1.0D-18\n\
                   PB 0.1\nA1 1.4\nE 0.005\nOM 90\nT0 53000.025\nJUMP -f a 1\nJUMP -f b 2\n";
        let new = "PSRJ\tJ0737-3039A # fast\nRAJ 07:37:51.2\nDECJ -30:39:40.7\nF0 40.000\nF1 -1.6e-15\n\
                   BINARY ELL1\nPB 0.1\nA1 1.4\nEPS1 0.005\nEPS2 0\nTASC 53000\n";
        let [old, new] = [old, new].map(|text| parse_par(text).unwrap());
        assert_eq!((old.position, old.orbit), (new.position, new.orbit));
        assert_eq!(new.name, "J0737-3039A");
        assert!((old.spin[1] / new.spin[1] - 1.0).abs() < 1e-12 && old.spin[0] == 40.0);
        assert!((old.rounding - 0.04).abs() < 1e-9 && (new.rounding - 2.5e-5).abs() < 1e-12);
    }

    #[test]
    fn a_wrong_value_is_named() {
        for (par, cause) in [
            ("PSRJ J1\nDM 3\n", "no line gives F0"),
            ("F0 1,5\n", "F0: \"1,5\" is not a number"),
            ("F0 1\nF0 2\n", "F0 has two values"),
            ("P0 0\n", "no pulsar's"),
            ("F0 1\nRAJ 25:00\nDECJ 0:0\n", "not on the sky"),
            ("F0 1\nPB 1\nA1 1\nECC 1.2\n", "no possible orbit"),
            ("PSRJ J1\nF0 1\nPSRJ J2\nF0 2\n", "2 pulsars"),
        ] {
            let error = format!("{:#}", parse_par(par).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
