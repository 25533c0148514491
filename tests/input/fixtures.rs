//! Writers of the input formats. They share no code with the readers, so that a mistake in one is
//! not repeated in the other. The tests of `pulsefold_input` use them too.
#![allow(dead_code, reason = "each test program uses its own part")]

/// A xorshift generator.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0.wrapping_mul(0x2545_f491_4f6c_dd1d) >> 32) as usize % bound
    }

    /// A nearly normal value, with a mean of 0 and a standard deviation of 1.
    pub fn noise(&mut self) -> f32 {
        (0..12)
            .map(|_| self.below(4097) as f32 / 4096.0)
            .sum::<f32>()
            - 6.0
    }
}

/// The keywords of a SIGPROC header, with the bytes of their values.
#[derive(Clone)]
pub struct Sigproc(Vec<(&'static str, Vec<u8>)>);

fn string(text: &str) -> Vec<u8> {
    [&(text.len() as i32).to_le_bytes(), text.as_bytes()].concat()
}

impl Sigproc {
    fn common(tsamp: f64) -> Sigproc {
        Sigproc(Vec::new())
            .raw("source_name", &string("test"))
            .real("src_raj", 53431.9)
            .real("src_dej", 220052.0)
            .real("tstart", 60000.0)
            .real("tsamp", tsamp)
    }

    pub fn tim(tsamp: f64) -> Sigproc {
        Sigproc::common(tsamp)
            .int("data_type", 2)
            .int("nchans", 1)
            .int("nbits", 32)
            .real("refdm", 10.0)
    }

    /// The header of a filterbank of 8 bits and 1 ms, with channels from 1500 MHz down in steps of
    /// 8.
    pub fn fil(nchans: usize) -> Sigproc {
        let header = Sigproc::common(1e-3).int("data_type", 1).int("nbits", 8);
        header
            .int("nchans", nchans as i32)
            .real("fch1", 1500.0)
            .real("foff", -8.0)
    }

    pub fn without(mut self, keyword: &str) -> Sigproc {
        self.0.retain(|(other, _)| *other != keyword);
        self
    }

    /// Sets a keyword and puts it first, so that misreading it would spoil all the others.
    pub fn raw(self, keyword: &'static str, value: &[u8]) -> Sigproc {
        let mut header = self.without(keyword);
        header.0.insert(0, (keyword, value.to_vec()));
        header
    }

    pub fn int(self, keyword: &'static str, value: i32) -> Sigproc {
        self.raw(keyword, &value.to_le_bytes())
    }

    pub fn real(self, keyword: &'static str, value: f64) -> Sigproc {
        self.raw(keyword, &value.to_le_bytes())
    }

    pub fn table(self, freqs: &[f64]) -> Sigproc {
        let mut header = self.without("fch1").without("foff");
        header.0.push(("FREQUENCY_START", Vec::new()));
        header.0.extend(
            freqs
                .iter()
                .map(|freq| ("fchannel", freq.to_le_bytes().to_vec())),
        );
        header.0.push(("FREQUENCY_END", Vec::new()));
        header
    }

    /// The file with its header as a big-endian computer writes it. The samples stay as they are.
    pub fn big_endian_file(&self, samples: &[u8]) -> Vec<u8> {
        let turned = |mut bytes: Vec<u8>, is_string: bool| {
            let length = if is_string { 4 } else { bytes.len() };
            bytes[..length].reverse();
            bytes
        };
        let mut file = turned(string("HEADER_START"), true);
        for (keyword, value) in &self.0 {
            file.extend(turned(string(keyword), true));
            file.extend(turned(value.clone(), *keyword == "source_name"));
        }
        file.extend(turned(string("HEADER_END"), true));
        [&file, samples].concat()
    }

    pub fn file(&self, samples: &[u8]) -> Vec<u8> {
        let keywords = self
            .0
            .iter()
            .flat_map(|(keyword, value)| [string(keyword), value.clone()]);
        let keywords: Vec<u8> = keywords.flatten().collect();
        [
            &string("HEADER_START"),
            &keywords,
            &string("HEADER_END"),
            samples,
        ]
        .concat()
    }
}

pub fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|x| x.to_le_bytes()).collect()
}

/// Packs samples of fewer than 8 bits.
pub fn packed(samples: &[u8], bits: usize, high_first: bool) -> Vec<u8> {
    let place = |(index, x): (usize, &u8)| {
        x << if high_first {
            8 - bits - index * bits
        } else {
            index * bits
        }
    };
    samples
        .chunks(8 / bits)
        .map(|group| group.iter().enumerate().map(place).sum())
        .collect()
}

/// A PRESTO `.inf` with these on/off pairs.
pub fn inf(nsamples: usize, tsamp: f64, pairs: &[(usize, usize)]) -> String {
    let line = |label: &str, value: &dyn std::fmt::Display| format!(" {label:39}=  {value}\n");
    let pair = |(index, (first, last)): (usize, &(usize, usize))| {
        line(
            &format!("On/Off bin pair #{:3}", index + 1),
            &format!("{first:<11}, {last}"),
        )
    };
    [
        line("Data file name without suffix", &"a_stale_name"),
        line("Telescope used", &"Parkes"),
        line("Object being observed", &"x=y"),
        line("J2000 Right Ascension (hh:mm:ss.ssss)", &"05:34:31.9000"),
        line("J2000 Declination     (dd:mm:ss.ssss)", &"-00:30:00.0000"),
        line("Epoch of observation (MJD)", &"60000.250000000000000"),
        line("Number of bins in the time series", &nsamples),
        line("Width of each time series bin (sec)", &tsamp),
        line(
            "Any breaks in the data? (1=yes, 0=no)",
            &u8::from(!pairs.is_empty()),
        ),
        pairs.iter().enumerate().map(pair).collect(),
        line("Type of observation (EM band)", &"Radio"),
        line("Dispersion measure (cm-3 pc)", &10),
        line("Central freq of low channel (Mhz)", &1200.5),
        line("Total bandwidth (Mhz)", &64),
        line("Channel bandwidth (Mhz)", &1),
        line("Data analyzed by", &""),
        " Any additional notes:\n    Dispersion measure = uncertain\n".to_owned(),
    ]
    .concat()
}

/// An `rffa` configuration with one small range, and `more` at the top level.
pub fn config(more: &str) -> String {
    format!(
        "processes: 1\ndata:\n  format: presto\n  fmin:\nranges:\n  - name: 'only'\n    ffa_search:\n      \
         period_min: 0.25\n      period_max: 0.5\n      bins_min: 48\n      bins_max: 52\n    \
         candidates:\n      bins: 32\n{more}\n"
    )
}

/// Search-mode PSRFITS with the sampling and the band of [`Sigproc::fil`].
pub struct Fits {
    pub nchans: usize,
    pub npol: usize,
    pub pol_type: &'static str,
    pub nbits: usize,
    pub nsblk: usize,
    /// The sampling time in seconds.
    pub tbin: f64,
    /// Cards for the SUBINT header. Each replaces the usual card of its keyword.
    pub cards: Vec<(&'static str, &'static str)>,
    /// The same for the primary header.
    pub primary: Vec<(&'static str, &'static str)>,
    pub rows: Vec<Row>,
}

pub struct Row {
    /// Its place in time, in rows.
    pub slot: usize,
    /// How much later than its slot it lies, in rows.
    pub late: f64,
    pub weights: Vec<f32>,
    pub scale: f32,
    pub offset: f32,
    pub data: Vec<u8>,
}

fn fits_header(usual: &[(&str, &str)], given: &[(&str, &str)]) -> Vec<u8> {
    let is_kept = |card: &&(&str, &str)| given.iter().all(|other| other.0 != card.0);
    let cards = usual.iter().filter(is_kept).chain(given);
    let card =
        |(keyword, value): &(&str, &str)| format!("{:80}", format!("{keyword:8}= {value} / it's"));
    let text = cards.map(card).collect::<String>() + "END";
    format!("{text:0$}", text.len().next_multiple_of(2880)).into_bytes()
}

impl Fits {
    /// A file that holds `data` in rows of 64 spectra.
    pub fn new(
        nchans: usize,
        (npol, pol_type): (usize, &'static str),
        nbits: usize,
        data: &[u8],
    ) -> Fits {
        let row = |(slot, data): (usize, &[u8])| Row {
            slot,
            late: 0.0,
            weights: vec![1.0; nchans],
            scale: 1.0,
            offset: 0.0,
            data: data.to_vec(),
        };
        let rows = data
            .chunks(64 * nchans * npol * nbits / 8)
            .enumerate()
            .map(row)
            .collect();
        Fits {
            nchans,
            npol,
            pol_type,
            nbits,
            nsblk: 64,
            tbin: 1e-3,
            cards: Vec::new(),
            primary: Vec::new(),
            rows,
        }
    }

    pub fn file(&self) -> Vec<u8> {
        let (nchans, cells) = (self.nchans, self.nchans * self.npol);
        let mut table = Vec::new();
        for row in &self.rows {
            let middle = row.slot as f64 + row.late + 0.5;
            table.extend((middle * self.nsblk as f64 * self.tbin).to_be_bytes());
            table.extend(
                (0..nchans).flat_map(|channel| (1500.0 - 8.0 * channel as f64).to_be_bytes()),
            );
            table.extend(row.weights.iter().flat_map(|weight| weight.to_be_bytes()));
            table.extend(row.offset.to_be_bytes().repeat(cells));
            table.extend(row.scale.to_be_bytes().repeat(cells));
            table.extend(&row.data);
        }
        let numbers = [
            table.len() / self.rows.len(),
            self.rows.len(),
            nchans,
            self.npol,
            self.nbits,
            self.nsblk,
        ]
        .map(|n| n.to_string());
        let forms = [
            (1, 'D'),
            (nchans, 'D'),
            (nchans, 'E'),
            (cells, 'E'),
            (cells, 'E'),
            (self.rows[0].data.len(), 'B'),
        ]
        .map(|(count, letter)| format!("'{count}{letter}'"));
        let pol_type = format!("'{}'", self.pol_type);
        let tbin = format!("{:E}", self.tbin).replace('E', "D");
        let mut cards = vec![("XTENSION", "'BINTABLE'"), ("BITPIX", "8"), ("NAXIS", "2")];
        cards.extend(
            ["NAXIS1", "NAXIS2", "NCHAN", "NPOL", "NBITS", "NSBLK"]
                .into_iter()
                .zip(numbers.iter().map(String::as_str)),
        );
        cards.extend([
            ("TFIELDS", "6"),
            ("EXTNAME", "'SUBINT  '"),
            ("TBIN", &tbin),
            ("NSUBOFFS", "'*'"),
            ("POL_TYPE", &pol_type),
        ]);
        cards.extend(
            ["TFORM1", "TFORM2", "TFORM3", "TFORM4", "TFORM5", "TFORM6"]
                .into_iter()
                .zip(forms.iter().map(String::as_str)),
        );
        cards.extend([
            ("TTYPE1", "'OFFS_SUB'"),
            ("TTYPE2", "'DAT_FREQ'"),
            ("TTYPE3", "'DAT_WTS'"),
            ("TTYPE4", "'DAT_OFFS'"),
            ("TTYPE5", "'DAT_SCL'"),
            ("TTYPE6", "'DATA'"),
        ]);
        table.resize(table.len().next_multiple_of(2880), 0);
        let primary = [
            ("SIMPLE", "T"),
            ("BITPIX", "8"),
            ("NAXIS", "0"),
            ("OBS_MODE", "'SEARCH'"),
            ("SRC_NAME", "'O''Hara / 1'"),
            ("STT_IMJD", "60000"),
            ("STT_SMJD", "0"),
        ];
        [
            fits_header(&primary, &self.primary),
            fits_header(&cards, &self.cards),
            table,
        ]
        .concat()
    }
}

/// An rfifind mask for the band of [`Sigproc::fil`], with the channels masked in each interval.
pub fn mask(
    nchans: usize,
    samples: usize,
    channels: &[usize],
    whole: &[usize],
    intervals: &[Vec<usize>],
) -> Vec<u8> {
    let lowest = 1500.0 - 8.0 * (nchans - 1) as f64;
    let reals = [10.0, 4.0, 60000.0, samples as f64 * 1e-3, lowest, 8.0];
    let mut ints = [
        &[nchans, intervals.len(), samples, channels.len()],
        channels,
        &[whole.len()],
        whole,
    ]
    .concat();
    ints.extend(intervals.iter().map(Vec::len));
    ints.extend(
        intervals
            .iter()
            .filter(|list| list.len() < nchans)
            .flatten(),
    );
    let ints = ints.into_iter().flat_map(|x| (x as i32).to_le_bytes());
    reals
        .into_iter()
        .flat_map(f64::to_le_bytes)
        .chain(ints)
        .collect()
}
