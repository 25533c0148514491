//! The `.mask` file of PRESTO's `rfifind`.

use anyhow::{Context, Result, ensure};
use pulsefold_support::bounds::within;

use crate::spectra::MAX_CHANNELS;

/// No larger file is read as a mask.
pub const MAX_MASK_BYTES: u64 = 256 << 20;

const CUT: &str = "the mask is cut short, or this is not an rfifind .mask";

/// The channels to leave out during each interval of an observation. Channels are counted from the
/// lowest frequency, whatever their order in the data.
#[derive(Clone, Debug)]
pub struct Mask {
    /// The MJD at which the first interval starts.
    pub mjd: f64,
    /// The length of each interval.
    pub interval_seconds: f64,
    /// The centre of channel 0 in MHz.
    pub lowest: f64,
    /// The number of channels in the data for which the mask was made.
    pub nchans: usize,
    /// Channels that are masked throughout.
    pub channels: Vec<u16>,
    /// For each interval: whether every channel is masked, and where its own list ends in `listed`.
    intervals: Vec<(bool, u32)>,
    /// The intervals' lists of masked channels, one after another.
    listed: Vec<u16>,
}

impl Mask {
    /// The number of intervals, which is at least 1.
    pub fn interval_count(&self) -> usize {
        self.intervals.len()
    }

    /// The channels that are masked at `seconds` from the start, besides [`Mask::channels`]. `None`
    /// means every channel. The last interval also applies to all later times.
    pub fn at(&self, seconds: f64) -> Option<&[u16]> {
        let index = ((seconds / self.interval_seconds) as usize).min(self.intervals.len() - 1);
        let start = index
            .checked_sub(1)
            .map_or(0, |previous| self.intervals[previous].1);
        let (whole, end) = self.intervals[index];
        (!whole).then(|| &self.listed[start as usize..end as usize])
    }
}

/// The bytes of the file that have not been read yet.
struct Fields<'a> {
    rest: &'a [u8],
    big_endian: bool,
}

impl<'a> Fields<'a> {
    /// Takes `count` fields of `N` bytes each, and gives each with its lowest byte first.
    fn take<const N: usize>(
        &mut self,
        count: usize,
    ) -> Result<impl Iterator<Item = [u8; N]> + Clone + use<'a, N>> {
        let (taken, rest) = self.rest.split_at_checked(count * N).context(CUT)?;
        self.rest = rest;
        let big_endian = self.big_endian;
        Ok(taken.as_chunks().0.iter().map(move |&(mut field)| {
            if big_endian {
                field.reverse();
            }
            field
        }))
    }

    fn int(&mut self) -> Result<usize> {
        Ok(u32::from_le_bytes(self.take(1)?.next().context(CUT)?) as usize)
    }

    /// Takes `count` integers, each of which must be below `bound`.
    fn list(
        &mut self,
        count: usize,
        bound: usize,
    ) -> Result<impl Iterator<Item = usize> + use<'a>> {
        let numbers = self.take(count)?.map(|x| u32::from_le_bytes(x) as usize);
        ensure!(
            numbers.clone().all(|x| x < bound),
            "the mask is damaged: it names a channel or interval that it lacks"
        );
        Ok(numbers)
    }
}

/// Reads a whole `.mask` file, which has the byte order of the computer that wrote it.
pub fn parse(bytes: &[u8]) -> Result<Mask> {
    let in_order = |big_endian| {
        read(Fields {
            rest: bytes,
            big_endian,
        })
    };
    in_order(false).or_else(|error| in_order(true).or(Err(error)))
}

fn read(mut fields: Fields) -> Result<Mask> {
    let reals: Vec<f64> = fields.take(6)?.map(f64::from_le_bytes).collect();
    let [mjd, interval_seconds, lowest] = [2, 3, 4].map(|index| reals[index]);
    let (nchans, nint, _samples) = (fields.int()?, fields.int()?, fields.int()?);
    within("the number of channels", nchans, 1..=MAX_CHANNELS)
        .and(within("the number of intervals", nint, 1..=1 << 24))
        .and(within(
            "the length of an interval",
            interval_seconds,
            1e-8..=1e9,
        ))
        .context("this is not an rfifind .mask")?;
    let count = fields.int()?;
    let channels = fields
        .list(count, nchans)?
        .map(|channel| channel as u16)
        .collect();
    let count = fields.int()?;
    let whole = fields.list(count, nint)?;
    let (mut intervals, mut listed) = (Vec::new(), Vec::new());
    for count in fields.list(nint, nchans + 1)? {
        // The file stores no list for an interval in which every channel is masked.
        if count < nchans {
            listed.extend(fields.list(count, nchans)?.map(|channel| channel as u16));
        }
        intervals.push((count == nchans, listed.len() as u32));
    }
    whole.for_each(|interval| intervals[interval].0 = true);
    ensure!(
        fields.rest.is_empty(),
        "the mask is damaged: {} bytes follow its end",
        fields.rest.len()
    );
    Ok(Mask {
        mjd,
        interval_seconds,
        lowest,
        nchans,
        channels,
        intervals,
        listed,
    })
}
