//! Reading a recording's spectra as total intensity.

use std::ops::Range;

use anyhow::Result;
use pulsefold_formats::psrfits::Calibration;
use pulsefold_formats::rfifind::Mask;
use pulsefold_support::cancel::CancelFlag;
use pulsefold_support::share::share;

use super::file::{Body, SpectraFile};
use super::recording::{Recording, Run};
use super::stored::Stored;
use super::sweep::{Delayed, Sweep};
use crate::store::{PIECE, Store};

/// Gives one spectrum after another, in the files' order of channels. A sample that is lost,
/// masked, a dropout, or of zero weight or scale is NaN.
pub struct Reader<'a> {
    recording: &'a Recording,
    mask: Option<&'a Mask>,
    cancel: &'a CancelFlag,
    /// The numbers of the spectra that have yet to be returned.
    wanted: Range<usize>,
    /// The numbers of the spectra whose bytes are in `stored`.
    held: Range<usize>,
    stored: Stored,
    /// The index of the file that is open, and that file.
    open: Option<(usize, Store)>,
    /// The file and row that `calibration` is for.
    row: Option<(usize, usize)>,
    calibration: Calibration,
    values: Vec<f32>,
    delayed: Delayed,
}

impl<'a> Reader<'a> {
    /// A reader of the spectra `wanted`. It looks at `cancel` before each read from a file.
    pub fn new(
        recording: &'a Recording,
        mask: Option<&'a Mask>,
        wanted: Range<usize>,
        cancel: &'a CancelFlag,
    ) -> Reader<'a> {
        let file = &recording.files[0];
        Reader {
            recording,
            mask,
            cancel,
            wanted,
            held: 0..0,
            stored: Stored::default(),
            open: None,
            row: None,
            calibration: Calibration::default(),
            delayed: Delayed::default(),
            // Packed samples are unpacked a whole byte at a time, so there must be room for that.
            values: vec![0.0; (file.layout.nchans * file.summed).next_multiple_of(8)],
        }
    }

    /// The next spectrum. This is inlined so that its loops use the vector instructions that the
    /// caller chose.
    #[inline(always)]
    pub fn spectrum(&mut self) -> Result<&[f32]> {
        match &self.recording.sweep {
            None => self.stored_spectrum(),
            Some(sweep) => self.delayed_spectrum(sweep),
        }
    }

    /// The next spectrum with the delays of `sweep` put into its channels.
    #[inline(never)]
    fn delayed_spectrum(&mut self, sweep: &Sweep) -> Result<&[f32]> {
        let wanted = self.wanted.clone();
        if !self.delayed.held.contains(&wanted.start) {
            let mut delayed = std::mem::take(&mut self.delayed);
            self.wanted = delayed.begin(sweep, wanted.clone());
            for number in self.wanted.clone() {
                delayed.add(sweep, number, self.stored_spectrum()?);
            }
            self.delayed = delayed;
        }
        self.wanted = wanted.start + 1..wanted.end;
        Ok(self.delayed.spectrum(wanted.start))
    }

    /// The next spectrum as the files hold it.
    #[inline(always)]
    fn stored_spectrum(&mut self) -> Result<&[f32]> {
        let (recording, number) = (self.recording, self.wanted.start);
        let nchans = recording.freqs().len();
        if !self.held.contains(&number) {
            self.fetch()?;
        }
        self.wanted.start += 1;
        let seconds = (number as f64 + 0.5) * recording.tsamp();
        let masked = self.mask.map_or(Some(&[][..]), |mask| mask.at(seconds));
        let (Some(masked), Some((file, _)), true) =
            (masked, &self.open, self.held.contains(&number))
        else {
            self.values.fill(f32::NAN);
            return Ok(&self.values[..nchans]);
        };
        let file = &recording.files[*file];
        let raw = self.stored.spectrum(number);
        if recording.zeros_are_lost && raw.iter().all(|&byte| byte == 0) {
            self.values.fill(f32::NAN);
            return Ok(&self.values[..nchans]);
        }
        file.unpacker.unpack(raw, &mut self.values);
        let unpack = |bytes: &[u8], out: &mut [f32]| file.unpacker.unpack(bytes, out);
        self.stored.blank(number, &mut self.values, unpack);
        if let Body::Table(_) = file.body {
            let Calibration { gain, bias } = &self.calibration;
            for ((value, gain), bias) in self.values.iter_mut().zip(gain).zip(bias) {
                *value = *value * gain + bias;
            }
        }
        let (total, others) = self.values.split_at_mut(nchans);
        for other in others.chunks_exact(nchans).take(file.summed - 1) {
            for (total, value) in total.iter_mut().zip(other) {
                *total += value;
            }
        }
        for &rank in masked {
            total[recording.ascending(rank.into())] = f32::NAN;
        }
        Ok(total)
    }

    /// Reads a piece of the file that starts at the next spectrum, unless that one was lost.
    #[inline(never)]
    fn fetch(&mut self) -> Result<()> {
        self.cancel.check()?;
        let (recording, number) = (self.recording, self.wanted.start);
        let Some(run) = recording.run_of(number) else {
            return Ok(());
        };
        let file = &recording.files[run.file];
        let store = match self.open.take() {
            Some((open, store)) if open == run.file => store,
            _ => file.place.open()?,
        };
        self.calibrate(file, run, &store)?;
        let end = recording
            .row_of(number)
            .map_or(run.spectra.end, |row| row.end);
        let wanted = number..end.min(self.wanted.end);
        self.held = self.stored.fetch(recording, (run, &store), wanted)?;
        self.open = Some((run.file, store));
        Ok(())
    }

    /// Loads the calibration of the row that holds the next spectrum, if the file has rows.
    fn calibrate(&mut self, file: &SpectraFile, run: &Run, store: &Store) -> Result<()> {
        let Body::Table(table) = &file.body else {
            return Ok(());
        };
        let row = (run.first + (self.wanted.start - run.spectra.start)) / table.row_spectra;
        if self.row == Some((run.file, row)) {
            return Ok(());
        }
        let nchans = file.layout.nchans;
        self.calibration =
            table.calibration(row, nchans, file.summed, |at, out| store.read(at, out))?;
        self.row = Some((run.file, row));
        // A scale of 0 leaves only the offset, which is no measurement. One polarisation alone may
        // be dead throughout, though, and the other is then still searched.
        let gain = &mut self.calibration.gain;
        for channel in 0..nchans {
            if gain[channel..].iter().step_by(nchans).all(|&x| x == 0.0) {
                gain[channel] = f32::NAN;
            }
        }
        Ok(())
    }
}

/// Whether a spectrum of nothing but zero bytes means that packets were dropped.
///
/// It does if zero bytes are so rare in the other spectra that chance would give fewer than one
/// such spectrum in a thousand. Sparse photon counts give them all the time.
pub fn zeros_are_lost(recording: &Recording) -> Result<bool> {
    let never = CancelFlag::default();
    let bytes = recording.files[0].layout.bytes();
    let (mut zeros, mut seen, most) = (0, 0, (PIECE / bytes).max(1));
    for probe in 0..64 {
        let start = share(recording.nspectra, probe, 64);
        let mut reader = Reader::new(
            recording,
            None,
            start..recording.nspectra.min(start + 16),
            &never,
        );
        reader.fetch()?;
        for spectrum in reader
            .held
            .clone()
            .map(|at| reader.stored.spectrum(at))
            .take(most)
        {
            let count = spectrum.iter().filter(|&&byte| byte == 0).count();
            if count < bytes {
                (zeros, seen) = (zeros + count, seen + bytes);
            }
        }
    }
    Ok(bytes > 1 && seen > 0 && libm::pow(zeros as f64 / seen as f64, bytes as f64) < 1e-3)
}
