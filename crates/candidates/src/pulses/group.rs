//! One event for each burst.
//!
//! A burst is detected at many DMs and widths. Detections are taken strongest first, and one that an
//! event explains belongs to it. In a filterbank, any other is measured without the samples of the
//! events that cross it. So a faint burst on the flank of a bright one is told from that flank.

use anyhow::Result;
use pulsefold_core::job::Series;
use pulsefold_support::cancel::CancelFlag;
use rayon::prelude::*;

use super::band::Band;
use super::cutout::Reader;
use super::event::{Event, Hit, Reason};
use super::gather::Slices;
use super::measure::{DISPERSED, measure};

/// Measuring ends after the round that reaches this many detections, or this many samples.
const MOST_MEASURED: usize = 8192;
const MOST_SAMPLES: f64 = 2e10;

/// The events so far.
struct Grouping<'a> {
    slices: &'a Slices,
    band: &'a Band,
    /// For each slice: its events, and its detections above the threshold that have not been taken.
    events: Vec<Vec<Event>>,
    waiting: Vec<&'a [Hit]>,
    /// For each slice, the detections that turned out to be views of an event, which the same again
    /// need not be measured for.
    echoes: Vec<Vec<Event>>,
}

impl<'a> Grouping<'a> {
    fn new(slices: &'a Slices, band: &'a Band, threshold: f64) -> Grouping<'a> {
        let above = |hits: &'a Vec<Hit>| &hits[..hits.partition_point(|hit| hit.snr >= threshold)];
        Grouping {
            slices,
            band,
            events: vec![Vec::new(); slices.all.len()],
            waiting: slices.all.iter().map(above).collect(),
            echoes: vec![Vec::new(); slices.all.len()],
        }
    }

    /// The events that may cross a detection of `slice`.
    fn near(&self, slice: usize) -> impl Iterator<Item = &Event> {
        self.events[self.slices.near(slice)].iter().flatten()
    }

    fn is_explained(&self, slice: usize, hit: &Hit) -> bool {
        let echoes = self.echoes[self.slices.near(slice)].iter().flatten();
        (self.near(slice).chain(echoes)).any(|event| self.band.explains(event, hit))
    }

    /// Takes each slice's strongest detection that is not explained, unless a stronger one that crosses
    /// it is waiting in a neighbour.
    fn next_round(&mut self) -> Vec<(usize, Hit)> {
        let skip = |(slice, hits): (usize, &&'a [Hit])| {
            &hits[hits
                .iter()
                .take_while(|hit| self.is_explained(slice, hit))
                .count()..]
        };
        self.waiting = self.waiting.par_iter().enumerate().map(skip).collect();
        let is_free = |&(slice, hit): &(usize, Hit)| {
            let mut others = self.slices.near(slice).filter(|&other| other != slice);
            others.all(|other| {
                let goes_first = |one: &&Hit| (one.snr, other) > (hit.snr, slice);
                let mut stronger = self.waiting[other].iter().take_while(goes_first);
                !stronger.any(|one| self.band.crosses(one.span(), one.dm, &hit))
            })
        };
        let firsts = self.waiting.iter().enumerate();
        let round = firsts.filter_map(|(slice, hits)| Some((slice, *hits.first()?)));
        let round = Vec::from_iter(round.filter(is_free));
        for &(slice, _) in &round {
            self.waiting[slice] = &self.waiting[slice][1..];
        }
        round
    }

    /// Takes all that are waiting, strongest first, without looking at the samples. One that `belongs`
    /// to no event becomes the event that `make` gives.
    fn take_the_rest(
        &mut self,
        belongs: impl Fn(&Event, &Hit) -> bool,
        make: impl Fn(&Hit) -> Event,
        cancel: &CancelFlag,
    ) -> Result<()> {
        let each = self.waiting.iter().enumerate();
        let mut all =
            Vec::from_iter(each.flat_map(|(slice, hits)| hits.iter().map(move |hit| (slice, hit))));
        all.sort_by(|a, b| b.1.snr.total_cmp(&a.1.snr));
        for (slice, hit) in all {
            cancel.check()?;
            let mut near = self.events[self.slices.near(slice)].iter_mut().flatten();
            match near.find(|event| belongs(event, hit)) {
                // The wings of a bright pulse are detected piece by piece.
                Some(event) if event.shares.is_empty() && hit.width <= 2.0 * event.width => {
                    if event.dm_or_zero() == hit.dm {
                        let (from, to) = (hit.start - hit.width, hit.start + 2.0 * hit.width);
                        event.extent = (event.extent.0.min(from), event.extent.1.max(to));
                    }
                }
                Some(_) => {}
                None => self.events[slice].push(make(hit)),
            }
        }
        Ok(())
    }

    /// The events, each with the number of detections that hold more of it than of any other.
    fn finish(mut self) -> Vec<Event> {
        let owners = |(slice, hits): (usize, &Vec<Hit>)| {
            let near = self.slices.near(slice);
            let events =
                near.flat_map(|own| (0..self.events[own].len()).map(move |index| (own, index)));
            let owner = |hit: &Hit| {
                let held = events.clone().filter_map(|(own, index)| {
                    let event = &self.events[own][index];
                    let fluence = || event.snr * event.width.sqrt() * self.band.overlap(event, hit);
                    (self.band.crosses(event.extent, event.dm_or_zero(), hit))
                        .then(|| (fluence(), own, index))
                });
                held.max_by(|a, b| a.0.total_cmp(&b.0))
            };
            Vec::from_iter(hits.iter().filter_map(owner))
        };
        let all: Vec<_> = self
            .slices
            .all
            .par_iter()
            .enumerate()
            .flat_map_iter(owners)
            .collect();
        for (_, slice, index) in all {
            self.events[slice][index].members += 1;
        }
        self.events.concat()
    }
}

/// The events of a filterbank. Every slice has one detection measured in a round, so the budget runs
/// out only where they crowd.
pub fn in_filterbank(
    slices: &Slices,
    band: &Band,
    reader: &Reader,
    threshold: f64,
    cancel: &CancelFlag,
) -> Result<Vec<Event>> {
    let tsamp = reader.filterbank.shape.tsamp / reader.filterbank.spectra as f64;
    let mut grouping = Grouping::new(slices, band, threshold);
    let (mut count, mut samples) = (0, 0.0);
    loop {
        let round = match count < MOST_MEASURED && samples < MOST_SAMPLES {
            true => grouping.next_round(),
            false => Vec::new(),
        };
        if round.is_empty() {
            break;
        }
        let one = |(slice, hit): &(usize, Hit)| {
            cancel.check()?;
            measure(
                reader,
                hit,
                &Vec::from_iter(grouping.near(*slice)),
                threshold,
            )
        };
        let measured: Vec<_> = round.par_iter().map(one).collect::<Result<_>>()?;
        for ((slice, hit), measured) in round.into_iter().zip(measured) {
            (count, samples) = (count + 1, samples + measured.cost);
            match measured.event {
                Some(event) => grouping.events[slice].push(event),
                None => grouping.echoes[slice].push(Event::of_hit(&hit, tsamp)),
            }
        }
    }

    // The more undispersed bursts there are, the likelier that one seems dispersed by chance.
    let all = grouping.events.iter().flatten();
    let undispersed = all
        .filter(|event| event.reason == Some(Reason::Undispersed))
        .count();
    let least =
        DISPERSED + 2.0 * libm::log((1 + undispersed + reader.filterbank.blanks.len()) as f64);
    for event in grouping
        .events
        .iter_mut()
        .flatten()
        .filter(|event| event.dispersion < least)
    {
        event.reason.get_or_insert(Reason::Undispersed);
    }

    let sound = grouping
        .events
        .iter()
        .flatten()
        .filter(|event| event.reason.is_none());
    let mut dms = Vec::from_iter(sound.map(Event::dm_or_zero));
    dms.sort_by(f64::total_cmp);
    let make = |hit: &Hit| {
        let (event, reach) = (Event::of_hit(hit, tsamp), hit.width / band.sweep);
        let [from, to] =
            [hit.dm - reach, hit.dm + reach].map(|end| dms.partition_point(|&dm| dm < end));
        let is_known = to - from >= 3 && hit.dm > reach;
        Event {
            reason: (!is_known).then_some(Reason::Storm),
            ..event
        }
    };
    let belongs = |event: &Event, hit: &Hit| band.crosses(event.extent, event.dm_or_zero(), hit);
    grouping.take_the_rest(belongs, make, cancel)?;
    Ok(grouping.finish())
}

/// The events of time `series`. Each has the DM of the series in which it is strongest.
pub fn in_series(
    slices: &Slices,
    band: &Band,
    series: &[Series],
    threshold: f64,
    cancel: &CancelFlag,
) -> Result<Vec<Event>> {
    let belongs = |event: &Event, hit: &Hit| {
        let is_near =
            (event.dm_or_zero() - hit.dm).abs() * band.sweep <= 2.0 * event.width.max(hit.width);
        band.crosses(event.extent, event.dm_or_zero(), hit)
            && (is_near || band.explains(event, hit))
    };
    let has_dms = series.iter().any(|one| one.dm.is_some_and(|dm| dm > 0.0));
    let make = |hit: &Hit| {
        let own = &series[hit.series];
        let is_undispersed =
            hit.dm <= 0.0 || (band.sweep > 0.0 && hit.dm * band.sweep < hit.width / 2.0);
        // Beyond the ends of the data, the search saw their mirror image.
        let start = hit.start.max(0.0);
        let width = hit
            .span()
            .1
            .min(own.shape.nsamples as f64 * own.shape.tsamp)
            - start;
        let snr = hit.snr * (width / hit.width).sqrt();
        let event = Event::of_hit(
            &Hit {
                snr,
                start,
                width,
                ..*hit
            },
            own.shape.tsamp,
        );
        // A scattered pulse fades by a factor of e in about each width.
        let tail = hit.width * (libm::log(hit.snr / 4.0) - 1.0).max(1.0);
        Event {
            dm: own.dm,
            reason: (series.len() > 1 && has_dms && is_undispersed).then_some(Reason::Undispersed),
            extent: (hit.start - hit.width, hit.span().1 + tail),
            ..event
        }
    };
    let mut grouping = Grouping::new(slices, band, threshold);
    grouping.take_the_rest(belongs, make, cancel)?;
    let mut events = grouping.finish();
    events.retain(|event| event.snr >= threshold);
    Ok(events)
}
