//! Writes folded PSRFITS, which PSRCHIVE calls an archive.

use std::fmt::Display;

use crate::fits::BLOCK;
use crate::sky;
use crate::telescopes::Site;

/// Profiles of total intensity, in sub-integrations and sub-bands.
pub struct Archive<'a> {
    pub source: &'a str,
    pub site: &'a Site,
    /// J2000 right ascension and declination in degrees.
    pub position: (f64, f64),
    /// The MJD of the first sample.
    pub mjd: f64,
    /// The edges of the band in MHz, which the sub-bands divide evenly from the lowest up.
    pub band: (f64, f64),
    /// Whether each sub-band has data. Each is dedispersed within itself, but not against the others.
    pub live: Vec<bool>,
    pub dm: f64,
    pub bins: usize,
    pub subints: Vec<Subint>,
}

/// One sub-integration.
pub struct Subint {
    pub seconds: f64,
    /// The seconds from the first sample to a time of phase 0 near its middle, and the period then.
    pub offset: f64,
    pub period: f64,
    /// The profile of each sub-band, one after another.
    pub cells: Vec<f64>,
}

/// A header that is being written.
#[derive(Default)]
struct Cards(String);

impl Cards {
    fn value(&mut self, keyword: &str, value: impl Display) -> &mut Cards {
        self.0 += &format!("{:80}", format!("{keyword:8}= {value:>20}"));
        self
    }

    fn real(&mut self, keyword: &str, value: f64) -> &mut Cards {
        self.value(keyword, format!("{value:.12E}"))
    }

    /// A card holds printable ASCII, in which a quote would end the text.
    fn text(&mut self, keyword: &str, text: &str) -> &mut Cards {
        let is_unfit = |c: char| !(' '..='~').contains(&c) || c == '\'';
        let text: String = text.replace(is_unfit, "_").chars().take(68).collect();
        self.value(keyword, format!("{:20}", format!("'{text:8}'")))
    }

    fn end(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.0.bytes().chain(*b"END"));
        bytes.resize(bytes.len().next_multiple_of(BLOCK), b' ');
    }
}

impl Archive<'_> {
    /// The bytes of the file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let rows = Vec::from_iter(self.subints.iter().map(|subint| self.row(subint)));
        let mut bytes = Vec::new();
        self.primary().end(&mut bytes);
        self.table(rows.first().map_or(0, Vec::len)).end(&mut bytes);
        bytes.extend(rows.concat());
        bytes.resize(bytes.len().next_multiple_of(BLOCK), 0);
        bytes
    }

    fn width(&self) -> f64 {
        (self.band.1 - self.band.0) / self.live.len() as f64
    }

    fn primary(&self) -> Cards {
        let (ra, dec) = sky::sexagesimal(self.position);
        let (seconds, [x, y, z]) = (self.mjd.fract() * 86400.0, self.site.position);
        let mut cards = Cards::default();
        cards.value("SIMPLE", 'T').value("BITPIX", 8);
        cards.value("NAXIS", 0).value("EXTEND", 'T');
        for (keyword, text) in [
            ("HDRVER", "6.1"),
            ("FITSTYPE", "PSRFITS"),
            ("OBS_MODE", "PSR"),
            ("TELESCOP", self.site.code.unwrap_or("coe")),
            ("FRONTEND", "unknown"),
            ("BACKEND", "pulsefold"),
            ("FD_POLN", "LIN"),
            ("SRC_NAME", self.source),
            ("COORD_MD", "J2000"),
            ("RA", &ra),
            ("DEC", &dec),
            ("STT_CRD1", &ra),
            ("STT_CRD2", &dec),
            ("TRK_MODE", "TRACK"),
        ] {
            cards.text(keyword, text);
        }
        cards.real("ANT_X", x).real("ANT_Y", y).real("ANT_Z", z);
        cards.real("EQUINOX", 2000.0);
        cards.real("OBSFREQ", (self.band.0 + self.band.1) / 2.0);
        cards.real("OBSBW", self.band.1 - self.band.0);
        cards.value("OBSNCHAN", self.live.len());
        cards.value("STT_IMJD", self.mjd as u32);
        cards.value("STT_SMJD", seconds as u32);
        cards.real("STT_OFFS", seconds.fract());
        cards
    }

    fn table(&self, row_bytes: usize) -> Cards {
        let (nchan, mut cards) = (self.live.len(), Cards::default());
        let columns = [
            ("TSUBINT", 1, 'D', "s"),
            ("OFFS_SUB", 1, 'D', "s"),
            ("PERIOD", 1, 'D', "s"),
            // PSRCHIVE takes an angle without a unit for turns.
            ("RA_SUB", 1, 'D', "deg"),
            ("DEC_SUB", 1, 'D', "deg"),
            ("DAT_FREQ", nchan, 'D', "MHz"),
            ("DAT_WTS", nchan, 'E', ""),
            ("DAT_OFFS", nchan, 'E', ""),
            ("DAT_SCL", nchan, 'E', ""),
            ("DATA", nchan * self.bins, 'I', ""),
        ];
        cards.text("XTENSION", "BINTABLE");
        for (keyword, count) in [
            ("BITPIX", 8),
            ("NAXIS", 2),
            ("NAXIS1", row_bytes),
            ("NAXIS2", self.subints.len()),
            ("PCOUNT", 0),
            ("GCOUNT", 1),
            ("TFIELDS", columns.len()),
            ("NPOL", 1),
            ("NBIN", self.bins),
            ("NCHAN", nchan),
            ("NBITS", 1),
            ("NSBLK", 1),
        ] {
            cards.value(keyword, count);
        }
        for ((name, count, letter, unit), number) in columns.into_iter().zip(1..) {
            cards.text(&format!("TTYPE{number}"), name);
            cards.text(&format!("TFORM{number}"), &format!("{count}{letter}"));
            cards.text(&format!("TUNIT{number}"), unit);
        }
        let shape = format!("({},{nchan},1)", self.bins);
        cards.text(&format!("TDIM{}", columns.len()), &shape);
        for (keyword, text) in [
            ("EXTNAME", "SUBINT"),
            ("INT_TYPE", "TIME"),
            ("INT_UNIT", "SEC"),
            ("SCALE", "FluxDen"),
            ("POL_TYPE", "AA+BB"),
            ("EPOCHS", "VALID"),
        ] {
            cards.text(keyword, text);
        }
        let period = self.subints.first().map_or(0.0, |subint| subint.period);
        cards.real("TBIN", period / self.bins as f64);
        cards.real("CHAN_BW", self.width());
        cards.real("DM", self.dm).real("RM", 0.0);
        cards
    }

    fn row(&self, subint: &Subint) -> Vec<u8> {
        let profiles = || subint.cells.chunks_exact(self.bins);
        let scale = |profile: &[f64]| {
            let largest = profile.iter().fold(0.0, |most, x| x.abs().max(most));
            (largest.max(1e-20) / 32000.0) as f32
        };
        let (ra, dec) = self.position;
        let centre = |index: usize| self.band.0 + (index as f64 + 0.5) * self.width();
        let doubles = [subint.seconds, subint.offset, subint.period, ra, dec].into_iter();
        let doubles = doubles.chain((0..self.live.len()).map(centre));
        let weights = self.live.iter().map(|&is_live| f32::from(is_live));
        let floats = (weights.chain(profiles().map(|_| 0.0))).chain(profiles().map(scale));
        let mut row = Vec::from_iter(doubles.flat_map(f64::to_be_bytes));
        row.extend(floats.flat_map(f32::to_be_bytes));
        for profile in profiles() {
            let scale = f64::from(scale(profile));
            let count = |x: &f64| ((x / scale).round() as i16).to_be_bytes();
            row.extend(profile.iter().flat_map(count));
        }
        row
    }
}
