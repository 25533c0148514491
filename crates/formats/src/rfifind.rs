//! The `.mask` file of PRESTO's `rfifind`.

use anyhow::{Context, Result, ensure};

use pulsefold_core::job::MAX_CHANNELS;
use pulsefold_support::bounds::within;

pub const MAX_MASK_BYTES: u64 = 256 << 20;

const CUT: &str = "the mask is cut short, or this is not an rfifind .mask";

/// Channels are counted from the lowest frequency.
#[derive(Clone, Debug)]
pub struct Mask {
    pub mjd: f64,
    pub interval_seconds: f64,
    /// The centre of channel 0 in MHz.
    pub lowest: f64,
    pub nchans: usize,
    /// Channels that are masked throughout.
    pub channels: Vec<u16>,
    /// For each interval, whether all of it is masked, and where its list ends in `listed`.
    intervals: Vec<(bool, u32)>,
    listed: Vec<u16>,
}

impl Mask {
    pub fn interval_count(&self) -> usize {
        self.intervals.len()
    }

    /// The further channels that are masked at `seconds` from the start; `None` is all of them.
    pub fn at(&self, seconds: f64) -> Option<&[u16]> {
        let index = ((seconds / self.interval_seconds) as usize).min(self.intervals.len() - 1);
        let start = index
            .checked_sub(1)
            .map_or(0, |previous| self.intervals[previous].1);
        let (whole, end) = self.intervals[index];
        (!whole).then(|| &self.listed[start as usize..end as usize])
    }
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take<const N: usize>(&mut self, count: usize) -> Result<&'a [[u8; N]]> {
        let (taken, rest) = self.0.split_at_checked(count * N).context(CUT)?;
        self.0 = rest;
        Ok(taken.as_chunks().0)
    }

    fn int(&mut self) -> Result<usize> {
        Ok(u32::from_le_bytes(self.take(1)?[0]) as usize)
    }

    /// `count` numbers, each of which must be below `bound`.
    fn list(
        &mut self,
        count: usize,
        bound: usize,
    ) -> Result<impl Iterator<Item = usize> + use<'a>> {
        let numbers = self
            .take(count)?
            .iter()
            .map(|&x| u32::from_le_bytes(x) as usize);
        ensure!(
            numbers.clone().all(|x| x < bound),
            "the mask is damaged: it names a channel or interval that it lacks"
        );
        Ok(numbers)
    }
}

pub fn parse(bytes: &[u8]) -> Result<Mask> {
    let mut fields = Fields(bytes);
    let reals = fields.take(6)?;
    let [mjd, interval_seconds, lowest] = [2, 3, 4].map(|index| f64::from_le_bytes(reals[index]));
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
        // A count of every channel has no list.
        if count < nchans {
            listed.extend(fields.list(count, nchans)?.map(|channel| channel as u16));
        }
        intervals.push((count == nchans, listed.len() as u32));
    }
    whole.for_each(|interval| intervals[interval].0 = true);
    ensure!(
        fields.0.is_empty(),
        "the mask is damaged: {} bytes follow its end",
        fields.0.len()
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
