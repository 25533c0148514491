//! Where the telescopes stand, under the names that headers and timing programs give them.

use anyhow::{Result, bail, ensure};
use pulsefold_support::text;

/// A place on the Earth.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub name: String,
    /// What tempo2 and PSRCHIVE call it, if they know it.
    pub code: Option<&'static str>,
    /// ITRF coordinates in metres.
    pub position: [f64; 3],
}

/// Each telescope's name, its code, the other names that headers give it, and its position.
type Entry = (
    &'static str,
    Option<&'static str>,
    &'static [&'static str],
    [i32; 3],
);

#[rustfmt::skip]
const KNOWN: [Entry; 18] = [
    ("geocentre", Some("coe"), &["geocenter"], [0, 0, 0]),
    ("Arecibo", Some("ao"), &[], [2_390_487, -5_564_731, 1_994_721]),
    ("ATA", Some("ata"), &[], [-2_524_263, -4_123_530, 4_147_966]),
    ("CHIME", Some("chime"), &["ch"], [-2_059_166, -3_621_303, 4_814_304]),
    ("Effelsberg", Some("eff"), &["ef"], [4_033_947, 486_991, 4_900_431]),
    ("FAST", Some("fast"), &["fa"], [-1_668_557, 5_506_838, 2_744_934]),
    ("GBT", Some("gbt"), &["gb", "greenbank", "nraogbt"], [882_589, -4_924_872, 3_943_729]),
    ("GMRT", Some("gmrt"), &["gm", "ugmrt"], [1_657_059, 5_797_913, 2_073_027]),
    ("Jodrell", Some("jb"), &["lovell", "jodrellbank"], [3_822_626, -154_105, 5_086_486]),
    ("KAT-7", Some("k7"), &[], [5_109_943, 2_003_651, -3_239_908]),
    ("LOFAR", Some("lofar"), &["lf"], [3_826_577, 461_023, 5_064_893]),
    ("MeerKAT", Some("meerkat"), &["mk"], [5_109_360, 2_006_853, -3_238_948]),
    ("MWA", Some("mwa"), &["mw"], [-2_559_454, 5_095_372, -2_849_057]),
    ("Nancay", Some("ncy"), &["nc", "nrt", "nançay"], [4_324_166, 165_927, 4_670_133]),
    ("Ooty", None, &["ort"], [1_442_713, 6_087_045, 1_251_052]),
    ("Parkes", Some("pks"), &["pk", "murriyang"], [-4_554_232, 2_816_759, -3_454_036]),
    ("SRT", Some("srt"), &["sr", "sardinia"], [4_865_183, 791_923, 4_035_137]),
    ("VLA", Some("vla"), &["vl", "jvla", "evla"], [-1_601_192, -5_041_981, 3_554_871]),
];

/// A name as it is compared: its letters and digits, in lower case.
fn key(name: &str) -> String {
    name.to_lowercase()
        .replace(|c: char| !c.is_alphanumeric(), "")
}

impl Site {
    fn of(&(name, code, _, position): &Entry) -> Site {
        Site {
            name: name.to_owned(),
            code,
            position: position.map(f64::from),
        }
    }

    /// The centre of the Earth, which stands in for a site that is not known.
    pub fn geocentre() -> Site {
        Site::of(&KNOWN[0])
    }

    /// The telescope that a header calls `name`.
    pub fn named(name: &str) -> Option<Site> {
        let name = key(name);
        let is_it = |(own, code, others, _): &&Entry| {
            let mut names = others.iter().chain([own]).chain(code);
            names.any(|known| key(known) == name)
        };
        KNOWN.iter().find(is_it).map(Site::of)
    }

    /// The site that a user means by a name, or by `X,Y,Z` in metres.
    pub fn parse(typed: &str) -> Result<Site> {
        if let [x, y, z] = Vec::from_iter(typed.split(','))[..] {
            let [x, y, z] = [text::number(x)?, text::number(y)?, text::number(z)?];
            let km = (x * x + y * y + z * z).sqrt() / 1e3;
            ensure!(
                (6300.0..6400.0).contains(&km),
                "that place is {km:.0} km from the Earth's centre; give ITRF coordinates in metres"
            );
            return Ok(Site {
                name: format!("ITRF({x:.0}/{y:.0}/{z:.0})"),
                code: None,
                position: [x, y, z],
            });
        }
        match Site::named(typed) {
            Some(site) => Ok(site),
            None => bail!(
                "{} is not a known telescope; give X,Y,Z in metres, or one of {}",
                text::quoted(typed),
                KNOWN.map(|entry| entry.0).join(", ")
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_leads_to_its_own_site_on_the_ground() {
        for entry @ (name, code, others, [x, y, z]) in &KNOWN[1..] {
            for spelling in others.iter().chain([name]).chain(code) {
                assert_eq!(Site::named(&spelling.to_uppercase()), Some(Site::of(entry)));
            }
            let typed = Site::parse(&format!("{x}, {y},{z}")).unwrap();
            assert_eq!(typed.position, Site::of(entry).position);
        }
        assert_eq!(Site::named("Green Bank").unwrap().name, "GBT");
        assert!(Site::parse("882.589,-4924.872,3943.729").is_err());
        assert!(Site::parse("Unknown").is_err());
    }
}
